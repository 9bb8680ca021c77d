"""The blocks of one template, read a column of values at a time. The same rules hold as in `fast_blocks`."""

import re
from collections.abc import Iterable, Sequence
from itertools import repeat

from otelk8s.klog.blocks import TRUNCATION
from otelk8s.klog.clock import DAYS, MINUTES
from otelk8s.klog.columns import AHEAD, integers, seconds_ahead
from otelk8s.klog.templates import Item, Template, duration_of
from otelk8s.model.records import Block, Step, Trace
from otelk8s.model.timestamps import MILLISECOND, MINUTE, SECOND


def is_odd(text: str) -> bool:
    """A bracket may close another record's header, and the others change where the plain reader ends a line."""
    return "]" in text or "\n" in text or "(total time:" in text


class AlikeBlocks:
    """There is a block for each match. Those at the rows in `unusual` are not to be used."""

    def __init__(self, template: Template, matches: list[re.Match[str]], offset: int) -> None:
        self.unusual: set[int] = set()
        *columns, whole_minutes, sizes, units = zip(*[match.groups() for match in matches], strict=True)
        self._columns = iter(columns)
        self._count = len(matches)
        self._item_times: list[list[int]] = []
        name, numbers = template.root.name, next(self._columns)
        fields = self._read_fields(template.root.keys)
        days, minutes, seconds = (next(self._columns) for _ in range(3))
        self._midnights = [DAYS[day] - offset - AHEAD for day in days]
        starts = self._instants(minutes, seconds)
        totals = list(map(duration_of, whole_minutes, sizes, units))
        ends = [start + total for start, total in zip(starts, totals, strict=True)]
        roots = map(Trace, repeat(name), starts, ends, totals, fields, self._read_items(template.root))
        identities = [
            f"{number}|{day} {minute}:{second}|{name}"
            for number, day, minute, second in zip(numbers, days, minutes, seconds, strict=True)
        ]
        self.blocks = list(map(Block, integers(numbers), identities, roots, repeat(True), repeat(template.serial)))
        self._check_times(starts, ends, offset)

    def _instants(self, minutes: Sequence[str], seconds: Sequence[str]) -> list[int]:
        return [
            midnight + MINUTES[minute] + ahead
            for midnight, minute, ahead in zip(self._midnights, minutes, seconds_ahead(seconds), strict=True)
        ]

    def _read_fields(self, keys: tuple[str, ...]) -> list[dict[str, str]]:
        blank = dict.fromkeys(keys, "")
        made = [blank.copy() for _ in range(self._count)]
        for key in keys:
            values = next(self._columns)
            for fields, value in zip(made, values, strict=True):
                fields[key] = value
            if is_odd("".join(values)):
                self.unusual.update(row for row, value in enumerate(values) if is_odd(value))
        return made

    def _read_items(self, parent: Item) -> list[list[Step | Trace]]:
        columns = [self._read_item(item) for item in parent.items]
        return [[*items] for items in zip(*columns, strict=True)] if columns else [[] for _ in range(self._count)]

    def _read_item(self, item: Item) -> Iterable[Step | Trace]:
        fields = self._read_fields(item.keys)
        durations = [milliseconds * MILLISECOND for milliseconds in integers(next(self._columns))]
        times = self._instants(next(self._columns), next(self._columns))
        self._item_times.append(times)
        if not item.nests:
            return map(Step, repeat(item.name), times, durations, fields)
        ends = [time + duration if duration > 0 else time for time, duration in zip(times, durations, strict=True)]
        return map(Trace, repeat(item.name), times, ends, durations, fields, self._read_items(item))

    def _check_times(self, starts: list[int], ends: list[int], offset: int) -> None:
        for times in self._item_times:
            self.unusual.update(
                [row for row, time in enumerate(times) if not starts[row] <= time <= ends[row] + SECOND]
            )
        # Where all seconds are 00 they may have been lost, unless no later second fits in the block.
        suspects: Iterable[int] = range(self._count) if self._item_times else ()
        for times in self._item_times:
            suspects = [row for row in suspects if (times[row] + offset) % MINUTE < SECOND]
        self.unusual.update(
            row for row in suspects if any(ends[row] + TRUNCATION - times[row] >= SECOND for times in self._item_times)
        )
