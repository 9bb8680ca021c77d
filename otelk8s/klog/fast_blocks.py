"""A run's whole blocks of the current dialect, on the day they were logged. Anything else is left to `blocks`."""

from collections.abc import Sequence

from otelk8s.klog.alike_blocks import AlikeBlocks, is_odd
from otelk8s.klog.blocks import TRUNCATION
from otelk8s.klog.clock import DAYS, MINUTES, nanoseconds
from otelk8s.klog.columns import with_digits
from otelk8s.klog.fields import read_fields
from otelk8s.klog.templates import ENDED, FIRST_LINE, NEXT_LINE, STARTED, TOOK, Templates, duration_of
from otelk8s.model.limits import Limits
from otelk8s.model.memo import Memo
from otelk8s.model.records import Block, Step, Trace
from otelk8s.model.timestamps import MILLISECOND, SECOND

_NAMED = r'"([^"\\\]\n]*+)"(.*)'
_BLOCK = with_digits(rf'{FIRST_LINE}{_NAMED}{STARTED}((?:{NEXT_LINE} *+(?:-|\[").*+)*+){NEXT_LINE}{ENDED}')
_ITEM = with_digits(rf"\n[^ ]*+ ++(?:---|(\[)){_NAMED}{TOOK}(\]*+)(?!.)")
_MILLISECONDS = Memo[str, int](lambda text: int(text) * MILLISECOND)
_TEMPLATES = Templates()

# A block, its own part of the message, and the lines in that.
Usual = tuple[Block, str, int]


def read_usual_blocks(messages: Sequence[str], offset: int, limits: Limits) -> list[Usual | None]:
    """For each message, the block that it starts with, if that is in the zone of `offset`."""
    found: dict[int, Usual] = {}
    for template, places, matches in _TEMPLATES.sort(messages, lambda text: _block_of(text, offset, limits)):
        if template.lines < limits.record_lines and template.depth <= limits.block_depth:
            alike = AlikeBlocks(template, matches, offset)
            for place, block, match in zip(places, alike.blocks, matches, strict=True):
                found[place] = block, match[0], template.lines
            for row in alike.unusual:
                del found[places[row]]
    return [found.get(place) or _read_one(message, offset, limits) for place, message in enumerate(messages)]


def _block_of(message: str, offset: int, limits: Limits) -> Block | None:
    usual = _read_one(message, offset, limits)
    return usual[0] if usual else None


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
