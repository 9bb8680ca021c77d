"""Years and zones."""

from zoneinfo import ZoneInfo

import pytest

from tests.support.logs import BEFORE, UPDATE
from tests.support.reading import instant, read

BERLIN = ZoneInfo("Europe/Berlin")


def line(time):
    return f"I{time}.000000       1 a.go:1] text"


@pytest.mark.parametrize(
    ("lines", "options", "expected"),
    [
        ([line("0209 10:00:00")], {}, ["2026-02-09T10:00"]),
        ([line("0301 10:00:00")], {}, ["2025-03-01T10:00"]),
        ([line("0229 10:00:00")], {}, ["2024-02-29T10:00"]),
        ([line("0228 23:59:59"), line("0229 00:00:00")], {"year": 2020}, ["2020-02-28T23:59:59", "2020-02-29T00:00"]),
        (
            [line("1231 23:59:59"), line("0101 00:00:01")],
            {"year": 2019},
            ["2019-12-31T23:59:59", "2020-01-01T00:00:01"],
        ),
        ([line("0105 10:00:00"), line("0901 10:00:00")], {"year": 2019}, ["2019-01-05T10:00", "2019-09-01T10:00"]),
        ([line("0701 12:00:00")], {"year": 2025, "zone": BERLIN}, ["2025-07-01T10:00"]),
        (
            [line("1026 02:30:00"), line("1026 02:10:00"), line("1026 02:40:00")],
            {"year": 2025, "zone": BERLIN},
            ["2025-10-26T00:30", "2025-10-26T01:10", "2025-10-26T01:40"],
        ),
        ([f"2021-12-31T18:15:00.5Z {line('0101 00:00:00')}"], {"year": 1999}, ["2021-12-31T18:15"]),
        ([f"2021-06-01T12:00:00+02:00 {line('0601 10:00:00')}"], {}, ["2021-06-01T10:00"]),
        ([f"2021-12-25T12:07:00Z {line('0622 10:00:00')}"], {}, ["2021-06-22T10:00"]),
        (
            [f"2021-06-01T08:00:00Z {line('0601 10:00:00')}", f"2021-06-01T08:05:09Z {line('0601 10:05:00')}"],
            {},
            ["2021-06-01T08:00", "2021-06-01T08:05"],
        ),
    ],
    ids=[
        "this year",
        "not in the future",
        "leap day",
        "into a leap day",
        "new year",
        "a long gap",
        "a zone",
        "the repeated hour",
        "local time under a UTC shipper",
        "the wrapping's zone proves nothing",
        "a replay",
        "a late shipper",
    ],
)
def test_times(lines, options, expected):
    assert [record.time for record in read(lines, **options)] == list(map(instant, expected))


def test_a_later_block_gives_the_year_before_any_flag():
    assert read([BEFORE] * 3000 + UPDATE, year=2019)[0].time == instant("2025-03-14T09:26:50.0001")


@pytest.mark.parametrize(
    ("logged", "start", "step", "expected"),
    [
        ("0101 00:00:01", "31-Dec-2024 23:59:59", "00:00:00", "2024-12-31T22:59:59"),
        ("0330 03:00:01", "30-Mar-2025 01:59:59", "03:00:00", "2025-03-30T00:59:59"),
        ("1026 02:00:01", "26-Oct-2025 02:59:59", "02:00:00", "2025-10-26T00:59:59"),
    ],
    ids=["new year", "clocks go forward", "clocks go back"],
)
def test_a_block_across_a_change_of_the_clock(logged, start, step, expected):
    lines = [
        f'I{logged}.501000       1 trace.go:1] Trace[7]: "Get" ({start}.500) (total time: 2000ms):',
        f'Trace[7]: ---"Step" 1200ms ({step}.700)',
        "Trace[7]: [2s] [2s] END",
    ]
    (record,) = read(lines, zone=BERLIN)
    root = record.block.root
    assert root.start == instant(expected + ".5")
    assert root.steps[0].time - root.start == 1_200_000_000
    assert record.time - root.end == 1_000_000


def test_a_block_with_no_other_date_takes_syslogs():
    (record,) = read('Jan  3 07:34:26 node-1 k3s[7]: Trace[21]: ---"Step" 1000ms (07:34:26.500)', year=2023)
    assert record.block.root.start == instant("2023-01-03T07:34:25.5")
