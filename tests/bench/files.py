"""A report on a gigabyte, and parse time against line length."""

import os
import subprocess
import time

from tests.bench import target
from tests.support import logs
from tests.support.browser import browser_page
from tests.support.process import OTELK8S
from tests.support.reading import convert

BYTES, BLOCKS = 10**9, 50_000


def report(folder):
    log, page_path = folder / "big.log", folder / "big.html"
    with log.open("w") as file:
        blocks = 0
        for _, lines in logs.records(1, block_share=0.0065, per_second=20):
            if len(lines) == 1 or blocks < BLOCKS:
                file.write("\n".join(lines) + "\n")
                blocks += len(lines) > 1
            if blocks == BLOCKS and len(lines) == 1 and os.fstat(file.fileno()).st_size >= BYTES:
                break
    began = time.monotonic()
    process = subprocess.Popen([*OTELK8S, "report", "--html", page_path, log])
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    print(f"{log.stat().st_size / 1e9:.2f} GB in {time.monotonic() - began:.0f} s")
    print(f"the page is {page_path.stat().st_size / 1e6:.1f} MB")
    target("memory", usage.ru_maxrss * 1024 / 1e6, 300, " MB")
    with browser_page() as page:
        began = time.monotonic()
        page.goto(page_path.as_uri())
        page.wait_for_selector("body[data-ready]")
        target("the page opens", time.monotonic() - began, 3, " s")
        assert page.inner_text("#count") == f"{BLOCKS:,} of {BLOCKS:,} requests"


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
