"""Dialects, and blocks that were cut."""

import pytest

from otelk8s.model.limits import Limits
from tests.support.logs import AFTER, BEFORE, START, UPDATE, block
from tests.support.reading import convert, instant, read

OLD = [
    'I0314 11:26:54.700000 1 trace.go:116] Trace[7]: "List" url:/api/v1/pods '
    "(started: 2020-03-14 11:26:53.123456789 +0200 CEST m=+9.1) (total time: 1.5s):",
    "Trace[7]: [850µs] [850µs] About to List from storage",
    "Trace[7]: [1.499s] [1.49815s] Writing http response done count:3",
]


def test_the_old_dialect_has_a_zone_and_needs_no_end():
    (root,) = convert(OLD).spans
    start = instant("2020-03-14T09:26:53") + 123456789
    assert root.start == start
    assert root.end - start == 1_500_000_000
    assert root.attributes["klog.trace.complete"] is True
    assert [(event.name, event.time - start, event.attributes) for event in root.events] == [
        ("About to List from storage", 850_000, {"klog.step.duration_ms": 0.85}),
        ("Writing http response done", 1_499_000_000, {"klog.step.duration_ms": 1498.15, "count": 3}),
    ]


def test_an_old_block_that_stops_early_is_incomplete():
    assert not read(OLD[:2])[0].block.complete


def test_seconds_printed_as_zero_are_recovered():
    lines = [
        'I0314 09:27:02.500000 1 trace.go:205] Trace[7]: "Patch" (14-Mar-2021 09:26:57.400) (total time: 5100ms):',
        'Trace[7]: ---"One" 1200ms (09:26:00.610)',
        'Trace[7]: ---"Two" 3880ms (09:27:00.499)',
        "Trace[7]: [5.1s] [5.1s] END",
    ]
    times = [step.time for step in read(lines)[0].block.root.steps]
    assert times == [instant("2021-03-14T09:26:58.610"), instant("2021-03-14T09:27:02.499")]


def test_only_brackets_show_depth():
    items = [
        '["a" 9ms ({start})',
        '["b" 9ms ({start})',
        '---"in b" 1ms ({end})]]',
        '["c" 9ms ({start})]',
        '---"top" 1ms ({end})',
    ]
    root = read(block(1, START, 600, items))[0].block.root
    assert [(each.name, [item.name for item in each.items]) for each in root.walk()] == [
        ("Update", ["a", "c", "top"]),
        ("a", ["b"]),
        ("b", ["in b"]),
        ("c", []),
    ]


def test_an_error_may_hold_newlines_and_json():
    error = 'denied:\n\n{"a":1}\nlevel=x msg=y'
    step = '---"Failed" err:' + error.replace("{", "{{").replace("}", "}}") + " 5ms ({end})"
    (record,) = read(block(1, START, 600, [step]))
    assert record.block.root.steps[0].fields == {"err": error}
    assert record.block.complete is True


def test_a_block_with_no_end_keeps_the_heads_duration():
    (root,) = convert([*UPDATE[:2], UPDATE[2][:40]]).spans
    assert root.end - root.start == 692_000_000
    assert root.attributes["klog.trace.complete"] is False
    assert len(root.events) == 1
    assert root.span_id == convert(UPDATE).roots[0].span_id


def test_a_block_with_no_head_is_placed_by_its_steps_and_given_no_name():
    root = convert([BEFORE, *UPDATE[1:]], year=2025).roots[0]
    assert root.end == instant("2025-03-14T09:26:54.215")
    assert root.end - root.start == 692_901_813
    assert "klog.trace.name" not in root.attributes
    assert root.attributes["klog.trace.complete"] is False


def test_a_lone_end_is_placed_by_the_nearest_record():
    assert convert([UPDATE[-1], AFTER], year=2025).roots[0].end == instant("2025-03-14T09:26:55.3004")


def test_a_head_cut_by_a_pager_loses_only_the_field_it_was_cut_in():
    (root,) = convert([UPDATE[0].partition("/db-pass")[0] + ">", UPDATE[-1]], year=2025).spans
    assert root.name == "Update secrets"
    assert root.end == instant("2025-03-14T09:26:54.21657")
    assert root.attributes["klog.trace.complete"] is False
    assert "url" not in root.attributes


@pytest.mark.parametrize(
    "lines",
    [
        ["Trace[5]: nonsense"],
        [UPDATE[0].replace("14-Mar", "99-Foo"), *UPDATE[1:]],
        [UPDATE[0][:100]],
        block(1, START, 600, ['["a" 9ms ({start})'] * 70),
    ],
    ids=["nonsense", "no such date", "no duration", "too deep"],
)
def test_a_block_that_cannot_be_parsed_stays_a_log_with_its_text(lines):
    (record,) = read(lines, limits=Limits(block_depth=64))
    assert record.block is None
    assert record.text == "\n".join(lines)


def test_a_number_that_repeats_starts_a_new_block():
    first, second = block(1, START, 600), block(1, START.replace(hour=10), 700)
    blocks = [record.block for record in read([first[0], *second])]
    assert [(each.complete, each.root.printed_duration // 10**6) for each in blocks] == [(False, 600), (True, 700)]


def test_lines_that_two_exports_both_hold_give_one_block():
    assert convert([line for line in UPDATE for _ in range(2)]).span_facts() == convert(UPDATE).span_facts()


def test_a_structured_message_whose_header_a_cloud_took_off():
    (record,) = read(
        '{"insertId":"a","severity":"WARNING","sourceLocation":{"file":"a.go","line":"3"},"message":"\\"m\\" a=1"}'
    )
    assert record.severity == "W"
    assert record.site == "a.go:3"
    assert record.message == "m"
    assert record.attributes == {"a": "1"}
