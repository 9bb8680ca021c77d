"""What holds for any input."""

import random
from collections import Counter

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from otelk8s.klog.assembler import Assembler, Reading
from tests.support import logs
from tests.support.reading import NOW, convert, cut, read, run_of

_ODD_LINES = [
    "",
    "\tstack",
    "stray",
    '{"msg":"x"}',
    "a=1 b=2",
    " >",
    "panic: x",
    "Trace[1]: [1s] [1s] END",
    "Trace[1]: [1s] [1s] old",
    "I0314 09:26:50.000100       1 server.go:1] Version: v1.30.0",
    'I0314 09:26:50.000100       1 a.go:1] "m" out=<',
    "I1399 09:26:50.000100       1 a.go:1] no such day",
    "W0315 00:00:00.000000       1 a.go:1] next day",
    f"{logs.AFTER} {logs.BEFORE}",
    f"{logs.AFTER}\n{logs.BEFORE}",
    f"{logs.AFTER}\r",
    f"[pod/a/b] {logs.AFTER}",
    f"x {logs.AFTER}",
    f"2025-03-14T09:26:50Z stderr P {logs.AFTER}",
]
_SPLINTERS = [
    "]",
    "[",
    '"',
    "\\",
    " ",
    "\n",
    "-",
    "0",
    "9",
    ":",
    ",",
    "ms",
    "END",
    "(",
    "Trace[1]: ",
    ",err:x",
    "\x1b[0m",
    "µ",
    "\xa0",
    "\t",
]


@st.composite
def damaged_logs(draw):
    rng = random.Random(draw(st.integers(0, 2**32)))
    lines = [line for _, line in logs.stamped_lines(rng.random(), 14, block_share=0.4)] + logs.UPDATE
    for _ in range(draw(st.integers(0, 6))):
        at = rng.randrange(len(lines))
        place = rng.choice([rng.randrange(len(lines[at]) + 1), max(0, len(lines[at]) - rng.randrange(30))])
        lines[at : at + 1] = rng.choice(
            [
                [],
                [lines[at], rng.choice(_ODD_LINES)],
                [lines[at][:place]],
                [lines[at][:place] + rng.choice(_SPLINTERS) + lines[at][place + rng.randrange(2) :]],
                [lines[at], rng.choice(lines)],
            ]
        )
    return lines


def assemble(lines, seed, **options):
    assembler = Assembler(Reading(**options))
    first = next(logs.with_stamps([logs.BEFORE]))[0]
    stamped = [(seed % 2 and first + 3 * 10**9 + position, line) for position, line in enumerate(lines)]
    records = [
        record for part in cut(stamped, random.Random(seed), 30) for record in assembler.feed(run_of(part), 0, NOW)
    ]
    return records + assembler.close(), assembler.tally


@given(damaged_logs(), st.integers(0, 99), st.booleans())
def test_the_fast_path_equals_the_plain_one(lines, seed, ordered):
    fast, plain = (assemble(lines, seed, ordered=ordered, fast=fast)[0] for fast in (True, False))
    assert msgspec.to_builtins(fast) == msgspec.to_builtins(plain)


@given(damaged_logs(), st.integers(0, 99))
def test_skipping_info_changes_no_block_or_warning(lines, seed):
    (some, tally), (every, _) = (assemble(lines, seed, skip_info=skip) for skip in (True, False))
    assert len(some) + tally.skipped == len(every)
    assert [each for each in some if each.block or each.severity != "I"] == [
        each for each in every if each.block or each.severity != "I"
    ]


@given(damaged_logs(), st.integers(0, 99), st.booleans())
def test_every_line_is_accounted_for(lines, seed, ordered):
    records, tally = assemble(lines, seed, ordered=ordered)
    assert len(lines) + tally.split == len(records) + tally.joined + tally.repeated


@given(damaged_logs())
def test_no_character_is_lost(lines):
    wrappings = ("[pod/", "2025-", "x ")
    kept = [line for line in lines if not any(mark in line[:60] or "\x1b" in line for mark in wrappings)]
    kept = list(dict.fromkeys(kept))  # a block drops a line that it has already
    texts = [f"{(record.attributes or {}).get('klog.prefix', '')}{record.text}" for record in read(kept)]
    lost = Counter("".join("".join(kept).split())) - Counter("".join(texts))
    assert lost.keys() <= {">"}  # a quoted paste's


@given(damaged_logs())
def test_children_lie_inside_their_parents(lines):
    spans = convert(lines).spans
    for span in spans:
        parents = [each for each in spans if (each.trace_id, each.span_id) == (span.trace_id, span.parent_id)]
        assert span.start <= span.end
        assert not span.parent_id or any(each.start <= span.start and span.end <= each.end for each in parents)
