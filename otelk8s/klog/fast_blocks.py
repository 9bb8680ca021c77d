"""A run's whole blocks of the current dialect, on the day they were logged. Anything else is left to `blocks`."""

from collections.abc import Sequence

from otelk8s.klog.blocks import TRUNCATION
from otelk8s.klog.clock import DAYS, MINUTES, nanoseconds
from otelk8s.klog.columns import with_digits
from otelk8s.klog.fields import read_fields
from otelk8s.model.limits import Limits
from otelk8s.model.memo import Memo
from otelk8s.model.records import Block, Step, Trace
from otelk8s.model.timestamps import MILLISECOND, MINUTE, SECOND

FIRST_LINE, NEXT_LINE = r"Trace\[(?P<number>[1-9]#{0,17}+)\]: ", r"\nTrace\[(?P=number)\]: "
# What follows the fields. Groups: day, minute, seconds; and milliseconds, minute, seconds.
STARTED = r" \((##-...-####) (?!2[4-9])([012]#:[0-5]#):(##\.###)\) \(total time: #{1,8}+ms\):"
TOOK = r" (-?[1-9]#{0,8}+|0)ms \((##:##):(##\.###)\)"
# Groups: the arguments of `duration_of`.
ENDED = r"\[(?P<m>#{1,2}+m|)(?P<s>#{1,3}+\.#{1,9}+)(?P<u>m?)s\] \[(?P=m)(?P=s)(?P=u)s\] END(?!.)"


def duration_of(whole_minutes: str, rest: str, in_milliseconds: str) -> int:
    part = round(float(rest) * (MILLISECOND if in_milliseconds else SECOND))
    return int(whole_minutes[:-1]) * MINUTE + part if whole_minutes else part


def is_odd(text: str) -> bool:
    return "]" in text or "\n" in text or "(total time:" in text


_NAMED = r'"([^"\\\]\n]*+)"(.*)'
_BLOCK = with_digits(rf'{FIRST_LINE}{_NAMED}{STARTED}((?:{NEXT_LINE} *+(?:-|\[").*+)*+){NEXT_LINE}{ENDED}')
_ITEM = with_digits(rf"\n[^ ]*+ ++(?:---|(\[)){_NAMED}{TOOK}(\]*+)(?!.)")
_MILLISECONDS = Memo[str, int](lambda text: int(text) * MILLISECOND)

# A block, its own part of the message, and the lines in that.
Usual = tuple[Block, str, int]


def read_usual_blocks(messages: Sequence[str], offset: int, limits: Limits) -> list[Usual | None]:
    """For each message, the block that it starts with, if that is in the zone of `offset`."""
    return [_read_one(message, offset, limits) for message in messages]


def _read_one(message: str, offset: int, limits: Limits) -> Usual | None:
    match = _BLOCK.match(message)
    if not match:
        return None
    number, name, fields, day, minute, seconds, middle, *ended = match.groups()
    items = _ITEM.findall(middle)
    if is_odd(fields) or len(items) != middle.count("\n") or len(items) + 2 >= limits.record_lines:
        return None
    midnight, total = DAYS[day] - offset, duration_of(*ended)
    start = midnight + MINUTES[minute] + nanoseconds(seconds)
    root = Trace(name, start, start + total, total, read_fields(fields[1:]), [])
    if "(total time:" in middle or not _add_items(root, items, midnight, limits.block_depth):
        return None
    return Block(int(number), f"{number}|{day} {minute}:{seconds}|{name}", root, True), match[0], len(items) + 2


def _add_items(root: Trace, items: list[tuple[str, ...]], midnight: int, deepest: int) -> bool:
    """False where a time is out of place or the brackets do not match."""
    parent, parents, earliest, has_seconds = root, [], root.end + SECOND, False
    for opens, name, fields, printed, minute, seconds, closers in items:
        time, duration = midnight + MINUTES[minute] + nanoseconds(seconds), _MILLISECONDS[printed]
        if "]" in fields or not root.start <= time <= root.end + SECOND:
            return False
        if not (has_seconds := has_seconds or seconds >= "01"):
            earliest = min(earliest, time)
        values = read_fields(fields[1:]) if fields else {}
        if opens:
            parents.append(parent)
            parent = Trace(name, time, time + duration if duration > 0 else time, duration, values, [])
            parents[-1].items.append(parent)
        else:
            parent.items.append(Step(name, time, duration, values))
        if not len(closers) <= len(parents) <= deepest:
            return False
        for _ in closers:
            parent = parents.pop()
    # Where all seconds are 00 they may have been lost, unless no later second fits in the block.
    return not parents and (has_seconds or root.end + TRUNCATION - earliest < SECOND)
