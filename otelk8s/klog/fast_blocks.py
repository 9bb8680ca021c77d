"""A whole block of the current dialect, on the day it was logged. Anything else is left to `blocks`."""

import re
from math import floor

from otelk8s.klog.clock import DAYS, MINUTES
from otelk8s.klog.fields import read_fields_like_last
from otelk8s.model.limits import Limits
from otelk8s.model.memo import Memo
from otelk8s.model.records import Block, Step, Trace
from otelk8s.model.timestamps import MILLISECOND, MINUTE, SECOND

_CLOCK = r"([01]\d:[0-5]\d:[0-5]\d|2[0-3]:[0-5]\d:[0-5]\d)\.(\d{3})"
_NAMED = r'"([^"\\\]]*+)" (?:(.+) )??'
_FLAGS = re.ASCII | re.DOTALL
_HEAD = re.compile(
    rf"(Trace\[([1-9]\d{{0,17}})\]: ){_NAMED}\(((\d\d-[A-Za-z]{{3}}-\d{{4}}) {_CLOCK})\) \(total time: \d{{1,8}}ms\):",
    _FLAGS,
)
_ITEM = re.compile(rf" *+(---|\[){_NAMED}(-?\d{{1,9}})ms \({_CLOCK}\)(\]*+)", _FLAGS)
_END = re.compile(r"\[(\d{1,3}\.\d{1,6}(?=m)|\d{1,3}\.\d{1,9}(?=s))(m?)s\] \[\d{1,3}\.\d{1,9}m?s\] END", re.ASCII)

_TIMES_OF_DAY = Memo[str, int](lambda text: MINUTES[text[:5]] + int(text[6:]) * SECOND)
_MILLISECONDS = Memo[str, int](lambda text: int(text) * MILLISECOND, size=8192)
_NOT_USUAL = None, 0


def read_usual_block(
    message: str, texts: list[str], position: int, logged: int, offset: int, limits: Limits
) -> tuple[Block | None, int]:
    """The block whose head is `message` and whose other lines start at `position`, and the position after it."""
    head = _HEAD.fullmatch(message)
    if not head:
        return _NOT_USUAL
    prefix, number, name, fields, printed_start, day, clock, milliseconds = head.groups()
    if fields and "]" in fields:  # which may close another record's header
        return _NOT_USUAL
    midnight = DAYS[day] - offset
    start = midnight + _TIMES_OF_DAY[clock] + _MILLISECONDS[milliseconds]
    parent = root = Trace(name, start, 0, 0, read_fields_like_last(name, fields) if fields else {}, [])
    parents: list[Trace] = []
    width, has_seconds = len(prefix), False
    for last in range(position, len(texts)):
        text = texts[last]
        if text[:width] != prefix:
            return _NOT_USUAL
        item = _ITEM.fullmatch(text, width)
        if not item:
            break
        mark, name, fields, printed, clock, milliseconds, closers = item.groups()
        time = midnight + _TIMES_OF_DAY[clock] + _MILLISECONDS[milliseconds]
        duration, has_seconds = _MILLISECONDS[printed], has_seconds or clock[6:] != "00"
        if not start <= time <= logged or (fields and "]" in fields):
            return _NOT_USUAL
        values = read_fields_like_last(name, fields) if fields else {}
        if mark == "[":
            if len(parents) >= limits.block_depth:
                return _NOT_USUAL
            parents.append(parent)
            parent = Trace(name, time, time + duration if duration > 0 else time, duration, values, [])
            parents[-1].items.append(parent)
        else:
            parent.items.append(Step(name, time, duration, values))
        if closers:
            if len(closers) > len(parents):
                return _NOT_USUAL
            parent = parents[-len(closers)]
            del parents[-len(closers) :]
    else:
        return _NOT_USUAL
    end = _END.fullmatch(text, width)
    if not end or parents or last - position + 2 >= limits.record_lines or (root.items and not has_seconds):
        return _NOT_USUAL
    root.printed_duration = floor(float(end[1]) * (1e6 if end[2] else 1e9) + 0.5)
    root.end = start + root.printed_duration
    if not -SECOND < logged - root.end < MINUTE:  # another day, year or zone
        return _NOT_USUAL
    return Block(int(number), f"{number}|{printed_start}|{root.name}", root, True), last + 1
