"""A coverage-guided fuzzer for the whole path of `serve`. An error that the product contains is a finding too.

    python -m tests.fuzz_serve CORPUS_FOLDER -max_total_time=1200

Files in the folder are scripts, as tests/support/fuzzing.py describes them. Given a file, it plays that one.
"""

import asyncio
import random
import re
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["otelk8s"]):
    from tests.support.fuzzing import STEP, Player, seeds

LIMITS_FOR_EACH_INPUT = ["-timeout=5", "-malloc_limit_mb=128", "-rss_limit_mb=768", "-max_len=8192"]

_NUMBER = re.compile(rb"\d+")
_VALUE = re.compile(rb'(?<=[:=]) ?("[^"\n]*"|-?[\d.]+|\{[^{}\n]*\}|\[[^\[\]\n]*\])')
_LINE_END = re.compile(rb"\n(?!@@)|$")
_ODD_NUMBERS = [*b"0 00 0000 0001 1 -1 1969 1970 2263 23 24 29 59 60 99 9999 4294967296".split(), b"9" * 20, b"9" * 400]
_ODD_VALUES = [
    *rb'null true "" [] {} -1 1e999 NaN [null] {"a":null} "\ud800" "\n" "-1s" "9999999h" "%zz" "/" "[" "a/b"'.split(),
    b'"0001-01-01T00:00:00Z"',
    b'"9999-12-31T23:59:59Z"',
    b"9" * 30,
    b"[" * 300 + b"]" * 300,
]


def mutate(data, max_size, seed):
    """Changes that keep a record readable go deeper than changed bytes do, so half of all are of that kind."""
    rng = random.Random(seed)

    def replace_one(pattern, choices):
        if not (matches := list(pattern.finditer(data))):
            return data
        match = rng.choice(matches)
        return data[: match.start()] + rng.choice(choices) + data[match.end() :]

    def new_step():
        return STEP + bytes([rng.choice(b"LLOZKRE"), *rng.choices(b"012345", k=2)])

    match rng.randrange(10):
        case 0 | 1:
            data = replace_one(_NUMBER, _ODD_NUMBERS)
        case 2:
            data = replace_one(_VALUE, _ODD_VALUES)
        case 3:
            data = replace_one(_LINE_END, [new_step(), new_step() + new_step()])
        case 4:
            data = replace_one(_LINE_END, [b"\n" + line + b"\n" for line in data.split(b"\n")])
        case _:
            data = atheris.Mutate(data, max_size)
    return data[:max_size]


def main():
    program, corpus, *flags = sys.argv
    if not Path(corpus).is_file():
        Path(corpus).mkdir(exist_ok=True)
        for number, seed in enumerate(seeds()):
            (Path(corpus) / f"seed-{number}").write_bytes(seed)
    loop = asyncio.new_event_loop()
    player = loop.run_until_complete(Player().__aenter__())
    atheris.Setup(
        [program, *LIMITS_FOR_EACH_INPUT, *flags, corpus],
        lambda data: loop.run_until_complete(player.play(data)),
        custom_mutator=mutate,
    )
    atheris.Fuzz()


main()
