"""A report on a gigabyte of the apiserver's log, and parse time against line length."""

import subprocess
import sys
import time
from typing import NamedTuple

from tests.bench import replay, sized, target
from tests.support import logs
from tests.support.process import OTELK8S
from tests.support.reading import convert

# A child's peak memory starts from that of the process that forked it, so a small process stands between.
_MEASURE_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def run(command, output_path):
    began = time.monotonic()
    with output_path.open("wb") as output:
        done = subprocess.run([sys.executable, "-c", _MEASURE_MEMORY, *command], stdout=output, stderr=subprocess.PIPE)
    assert done.returncode == 0, done.stderr.decode()
    return Usage(time.monotonic() - began, int(done.stderr.split()[-1]) * 1024 / 1e6)


def report(folder):
    """Real logs until they hold 50,000 blocks, and then their other lines until there is a gigabyte."""
    path, blocks = folder / "kube-apiserver.log", 0
    with path.open("w") as file:
        for copy in replay.copies(replay.apiserver_logs()):
            lines = copy.text.splitlines()
            if blocks < sized(50_000):
                blocks += len(replay.BLOCK_END.findall(copy.text))
            else:
                lines = [line for line in lines if "Trace[" not in line]
            file.write("\n".join(lines) + "\n")
            if file.tell() >= sized(10**9):
                break
    usage = run([*OTELK8S, "report", path], folder / "report.txt")
    print(f"{path.stat().st_size / 1e9:.2f} GB with {blocks:,} blocks in {usage.seconds:.0f} s")
    target("memory", usage.megabytes, 300, " MB")


_HEADER = logs.header(logs.START)
_OPENINGS = [
    "",
    _HEADER,
    _HEADER + '"m"',
    _HEADER + 'Trace[1]: "Get" ',
    'Trace[1]: ---"s" ',
    "Trace[1]: [1s] [1s] ",
    "a=1 ",
    '{"log":"',
]
_FILLS = [
    "a",
    " ",
    "1",
    '"',
    "\\",
    "[",
    "{",
    ",a:",
    " a=",
    ' a="',
    " a=[",
    "] ",
    " 1ms (",
    "(",
    " (total time: ",
    " Trace[1]: ",
    " " + _HEADER,
]


def parse(_):
    """Eight times the length should take eight times as long. Square growth would take 64."""

    def seconds(text, **options):
        began = time.process_time()
        convert([text, logs.UPDATE[-1].replace("682396291", "1")], **options)
        return time.process_time() - began

    for options in ({}, {"redact": ("client", "names")}):
        growth = {
            (opening, fill): seconds(opening + fill * (160_000 // len(fill)), **options)
            / max(seconds(opening + fill * (20_000 // len(fill)), **options), 0.005)
            for opening in _OPENINGS
            for fill in _FILLS
        }
        worst = max(growth, key=growth.get)
        target(f"the worst of {len(growth)} shapes of line {options or ''}, {worst}", growth[worst], 16, " times")
