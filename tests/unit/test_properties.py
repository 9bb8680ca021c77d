"""What holds for any input."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from tests.support.damage import damaged_logs
from tests.support.reading import assemble, convert, read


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
