"""A block's lines, in order, to a tree of traces and steps with their instants."""

from collections.abc import Sequence

from otelk8s.klog.clock import MINUTES, nanoseconds
from otelk8s.klog.fields import read_fields
from otelk8s.klog.grammar import ITEM, OLD_STEP, Head, Unparsable, read_duration, read_end, split_old_message
from otelk8s.klog.values import unquote
from otelk8s.model.records import Block, Step, Trace
from otelk8s.model.timestamps import DAY, HOUR, MILLISECOND, MINUTE, SECOND

_HALF_HOUR = 30 * MINUTE
TRUNCATION = 2 * MILLISECOND
_LONGEST_STEP = 366 * DAY

Item = tuple[str, ...]  # the groups of grammar.ITEM


def clock_change(gap: int) -> int:
    """The part of a gap that a daylight-saving change explains."""
    change = (gap + _HALF_HOUR // 2) // _HALF_HOUR * _HALF_HOUR
    return change if abs(change) <= HOUR else 0


def read_block(number: int, head: Head | None, pieces: Sequence[str], anchor: int, offset: int, depth: int) -> Block:
    """Build a block from the text after each `Trace[N]: `, the head aside.

    `anchor` is the block's start where the head gives one, else an instant near its end.
    """
    total = read_end(pieces[-1]) if pieces else None
    ended = total is not None
    if head and total is None:
        total = head.total
    items, old_steps, cut = _read_items(pieces[:-1] if ended else pieces)
    if (total is None and not items and not old_steps) or (total or 0) < 0:
        raise Unparsable
    root = Trace(head.name if head else "", anchor, anchor + (total or 0), total or 0, head.fields if head else {}, [])
    placed = head is not None and bool(head.local_start)
    if old_steps:
        _add_old_steps(root, old_steps, placed=placed, has_total=total is not None)
        balanced = True
    else:
        balanced = _add_items(root, items, offset, depth, bounded=placed and total is not None)
        if not placed or total is None:
            _fit_to_items(root, placed=placed, total=total, logged=anchor if head else None)
    if head and head.offset is not None and not ended:
        # The old dialect hides END like any short step, and a short step is under half of the whole.
        ended = bool(old_steps) and 2 * old_steps[-1][0] >= root.printed_duration
    if not 0 < root.start <= root.end:
        raise Unparsable
    complete = head is not None and head.total is not None and ended and balanced and not cut
    if head and head.printed_start:
        return Block(number, f"{number}|{head.printed_start}|{head.name}", root, complete)
    return Block(number, f"{number}|{root.name}|{' '.join(pieces[0].split())}", root, complete)


def _read_items(pieces: Sequence[str]) -> tuple[list[Item], list[tuple[int, int, str]], bool]:
    items, old_steps, cut = [], [], False
    for piece in pieces:
        if match := ITEM.match(piece):
            items.append(match.groups())
        elif (match := OLD_STEP.match(piece)) and match[3].strip() != "END":
            old_steps.append((read_duration(match[1]), read_duration(match[2]), match[3]))
        elif not match:
            cut = True
    if old_steps:
        old_steps.sort(key=lambda step: step[0])
    return items, old_steps, cut


def _add_old_steps(root: Trace, steps: list[tuple[int, int, str]], *, placed: bool, has_total: bool) -> None:
    if not has_total:
        root.printed_duration = max(steps[-1][0], 0)
    if not placed:
        root.start -= root.printed_duration
    root.end = root.start + root.printed_duration
    for since_start, duration, message in steps:
        name, fields = split_old_message(message)
        root.items.append(Step(name, root.start + max(since_start, 0), duration, fields))


def _add_items(root: Trace, items: list[Item], offset: int, depth: int, *, bounded: bool) -> bool:
    """Returns whether the brackets match, which they do unless lines are missing."""
    open_traces = [root]
    balanced = True
    start, end = root.start, root.end
    day = start - (start + offset) % DAY
    seconds_lost = bounded and all(item[5].startswith("00") for item in items)
    for mark, name, fields, milliseconds, minute, seconds, closers in items:
        parent = open_traces[-1]
        duration = int(milliseconds) * MILLISECOND
        if abs(duration) > _LONGEST_STEP:
            raise Unparsable
        time = day + MINUTES[minute] + nanoseconds(seconds)
        if not start <= time <= end + SECOND:
            time = _nearest(time, start, end if bounded else None)
        if mark == "---":
            if seconds_lost:
                time = _with_seconds(time, _last_step_time(parent) + duration, end)
            parent.items.append(Step(unquote(name), time, duration, read_fields(fields[1:])))
        else:
            if seconds_lost:
                time = _with_seconds(time, max(parent.start, end - duration), end)
            child = Trace(unquote(name), time, time + max(duration, 0), duration, read_fields(fields[1:]), [])
            parent.items.append(child)
            open_traces.append(child)
            if len(open_traces) > depth + 1:
                raise Unparsable
        if closers:
            balanced = balanced and len(closers) < len(open_traces)
            del open_traces[max(1, len(open_traces) - len(closers)) :]
    return balanced and len(open_traces) == 1


def _nearest(time: int, start: int, end: int | None) -> int:
    """A time of day, moved across midnight or a daylight-saving change to lie by its block."""
    middle = start if end is None else (start + end) // 2
    time += (middle - time + DAY // 2) // DAY * DAY
    if end is not None and not start - MINUTE <= time <= end + MINUTE:
        time += clock_change(middle - time)
    return time


def _last_step_time(trace: Trace) -> int:
    return next((item.time for item in reversed(trace.items) if isinstance(item, Step)), trace.start)


def _with_seconds(time: int, earliest: int, end: int) -> int:
    """Kubernetes 1.19 to 1.21 print 00 for the seconds: take the first second that the durations allow."""
    missing = -((time - earliest + TRUNCATION) // SECOND)
    room = (end + TRUNCATION - time) // SECOND
    return time + max(0, min(missing, room, 59)) * SECOND


def _fit_to_items(root: Trace, *, placed: bool, total: int | None, logged: int | None) -> None:
    """Without its head or its total, a block reaches as far as its lines show."""
    traces = list(root.walk())
    steps = [step for trace in traces for step in trace.steps]
    times = [step.time for step in steps] + [time for trace in traces[1:] for time in (trace.start, trace.end)]
    if placed:
        root.end = max([root.start, *times])
    elif total is not None:
        root.end = logged or max(times, default=root.start)
        root.start = root.end - total
    else:
        root.start, root.end = min(times + [step.time - step.duration for step in steps]), max(times)
    root.printed_duration = root.end - root.start
