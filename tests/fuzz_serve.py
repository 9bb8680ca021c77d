"""A coverage-guided fuzzer for the whole path of `serve`. An error that the product contains is a finding too.

    python -m tests.fuzz_serve CORPUS_FOLDER -max_total_time=1200

Files in the folder are sessions, as tests/support/fuzzing.py describes them. Given a file, it plays that one.
"""

import asyncio
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["otelk8s"]):
    from tests.support.fuzzing import Player, seeds

LIMITS_FOR_EACH_INPUT = ["-timeout=5", "-malloc_limit_mb=128", "-rss_limit_mb=768", "-max_len=8192"]


def main():
    program, corpus, *flags = sys.argv
    if not Path(corpus).is_file():
        Path(corpus).mkdir(exist_ok=True)
        for number, seed in enumerate(seeds()):
            (Path(corpus) / f"seed-{number}").write_bytes(seed)
    loop = asyncio.new_event_loop()
    player = loop.run_until_complete(Player().__aenter__())
    atheris.Setup(
        [program, *LIMITS_FOR_EACH_INPUT, *flags, corpus], lambda data: loop.run_until_complete(player.play(data))
    )
    atheris.Fuzz()


main()
