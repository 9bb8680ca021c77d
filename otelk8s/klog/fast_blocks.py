"""A run's whole blocks of the current dialect, read together. Anything else is left to `blocks`.

Each step is a short loop over all of them, which runs in half the time of one long pass for each block.
"""

from collections.abc import Sequence
from itertools import accumulate, chain, pairwise

from otelk8s.klog.blocks import TRUNCATION
from otelk8s.klog.clock import DAYS, MINUTES
from otelk8s.klog.columns import AHEAD, integers, seconds_ahead, with_digits
from otelk8s.klog.fields import read_fields_like_last
from otelk8s.model.limits import Limits
from otelk8s.model.records import Block, Step, Trace
from otelk8s.model.timestamps import MILLISECOND, MINUTE, SECOND

_NAMED = r'"([^"\\\]\n]*+)"(.*) '
_BLOCK = with_digits(
    rf"Trace\[([1-9]#{{0,17}}+)\]: {_NAMED}"  # number, name, fields
    r"\((##-...-####) (?!2[4-9])([012]#:[0-5]#):(##\.###)\) \(total time: #{1,8}+ms\):"  # day, minute, seconds
    r"((?:\nTrace\[\1\]:  *+(?:-|\[\").*+)*+)"  # the items' lines
    r"\nTrace\[\1\]: \[(#{1,2}+m|)(#{1,3}+\.#{1,9}+)(m?)s\] \[\8\9\10s\] END(?!.)"  # the duration's three parts
)
# Groups: `[` for a nested trace, name, fields, milliseconds, minute, seconds, closing brackets.
_ITEM = with_digits(rf"\n[^ ]*+ ++(?:---|(\[)){_NAMED}(-?[1-9]#{{0,8}}+|0)ms \((##:##):(##\.###)\)(\]*+)(?!.)")

# A block, its own part of the message, and the lines in that.
Usual = tuple[Block, str, int]
# Whether it is a nested trace, name, fields, milliseconds, nanoseconds since midnight, closing brackets.
_Item = tuple[str, str, dict[str, str] | None, int, int, str]


def read_usual_blocks(messages: Sequence[str], offset: int, limits: Limits) -> list[Usual | None]:
    """For each message, the block that it starts with, if that is in the zone of `offset`."""
    found: list[Usual | None] = [None] * len(messages)
    matches = {place: match for place, match in enumerate(map(_BLOCK.match, messages)) if match}
    if not matches:
        return found
    numbers, names, fields, days, minutes, seconds, middles, *totals = zip(
        *[match.groups() for match in matches.values()], strict=True
    )
    rows = list(map(_ITEM.findall, middles))
    items = _read_items(list(chain.from_iterable(rows)))
    midnights = [DAYS[day] - offset for day in days]
    roots = _read_roots(names, fields, midnights, _since_midnight(minutes, seconds), _durations(*totals))
    trees = [
        _add_items(root, items[start:stop], midnight, limits.block_depth)
        for root, (start, stop), midnight in zip(
            roots, pairwise([0, *accumulate(map(len, rows))]), midnights, strict=True
        )
    ]
    identities = [
        f"{number}|{day} {minute}:{second}|{name}"
        for number, day, minute, second, name in zip(numbers, days, minutes, seconds, names, strict=True)
    ]
    for (place, match), number, identity, root, middle, own in zip(
        matches.items(), integers(numbers), identities, trees, middles, rows, strict=True
    ):
        lines = len(own) + 2
        if root and middle.count("\n") == len(own) and lines < limits.record_lines and "(total time: " not in middle:
            found[place] = Block(number, identity, root, True), match[0], lines
    return found


def _since_midnight(minutes: Sequence[str], seconds: Sequence[str]) -> list[int]:
    return [MINUTES[minute] + ahead - AHEAD for minute, ahead in zip(minutes, seconds_ahead(seconds), strict=True)]


def _durations(minutes: Sequence[str], sizes: Sequence[str], units: Sequence[str]) -> list[int]:
    return [
        round(float(size) * (MILLISECOND if unit else SECOND)) + (int(whole[:-1]) * MINUTE if whole else 0)
        for whole, size, unit in zip(minutes, sizes, units, strict=True)
    ]


def _read_fields(names: Sequence[str], texts: Sequence[str]) -> list[dict[str, str] | None]:
    """None for text with a bracket, which may close another record's header."""
    return [
        {} if not text else None if "]" in text else read_fields_like_last(name, text)
        for name, text in zip(names, texts, strict=True)
    ]


def _read_roots(
    names: Sequence[str], texts: Sequence[str], midnights: list[int], times: list[int], totals: list[int]
) -> list[Trace | None]:
    return [
        None if fields is None else Trace(name, start := midnight + time, start + total, total, fields, [])
        for name, fields, midnight, time, total in zip(
            names, _read_fields(names, texts), midnights, times, totals, strict=True
        )
    ]


def _read_items(rows: list[tuple[str, ...]]) -> list[_Item]:
    if not rows:
        return []
    opens, names, texts, printed, minutes, seconds, closers = zip(*rows, strict=True)
    fields, times = _read_fields(names, texts), _since_midnight(minutes, seconds)
    return list(zip(opens, names, fields, integers(printed), times, closers, strict=True))


def _add_items(root: Trace | None, items: list[_Item], midnight: int, deepest: int) -> Trace | None:
    """None where a time is out of place or the brackets do not match."""
    if root is None:
        return None
    parent, parents = root, []
    earliest, latest, has_seconds = root.start, root.end + SECOND, False
    for opens, name, fields, milliseconds, since_midnight, closers in items:
        time, duration = midnight + since_midnight, milliseconds * MILLISECOND
        if fields is None or not earliest <= time <= latest:
            return None
        has_seconds = has_seconds or since_midnight % MINUTE >= SECOND
        if opens:
            parents.append(parent)
            if len(parents) > deepest:
                return None
            trace = Trace(name, time, time + duration if duration > 0 else time, duration, fields, [])
            parent.items.append(trace)
            parent = trace
        else:
            parent.items.append(Step(name, time, duration, fields))
        if closers:
            if len(closers) > len(parents):
                return None
            for _ in closers:
                parent = parents.pop()
    # Where all seconds are 00 they may have been lost, unless no later second fits in the block.
    lost = not has_seconds and any(root.end + TRUNCATION - midnight - item[4] >= SECOND for item in items)
    return None if parents or lost else root
