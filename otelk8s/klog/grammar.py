"""The lines of a block, in both dialects, as plain values."""

import re

import msgspec

from otelk8s.klog.clock import DAYS, MINUTES, nanoseconds
from otelk8s.klog.fields import read_fields
from otelk8s.klog.syntax import CLOCK, DURATION, END
from otelk8s.klog.values import QUOTED, unquote
from otelk8s.model.timestamps import HOUR, MICROSECOND, MILLISECOND, MINUTE, SECOND, zone_offset

_FLAGS = re.ASCII | re.DOTALL
_NAME = re.compile(QUOTED, _FLAGS)
_START = rf"\(((\d\d-[A-Za-z]{{3}}-\d{{4}}) {CLOCK})\)"
_OLD_START = r"\(started: ((\d{4}-\d\d-\d\d) (\d\d:\d\d):(\d\d(?:\.\d{1,9})?) ([+-]\d{4}))[^()]{0,60}\)"
_TOTAL = rf" \(total time: ({DURATION})\):"
_HEAD = re.compile(rf"{QUOTED}(.*) {_START}(?:{_TOTAL}|(?: \(?[^()\n]{{0,40}}\)?)?>?$)", _FLAGS)
_OLD_HEAD = re.compile(rf"{QUOTED}(.*) {_OLD_START}(?:{_TOTAL}|(?: \(?[^()\n]{{0,40}}\)?)?>?$)", _FLAGS)

# Groups: `---` or `[`, name, fields, milliseconds, minute, seconds, closing brackets.
ITEM = re.compile(rf" *(---|\[){QUOTED}(.*) (-?\d{{1,12}})ms \({CLOCK}\)(\]*)", _FLAGS)
# Groups: time since the start, duration, message.
OLD_STEP = re.compile(rf"\[({DURATION})\] \[({DURATION})\] (.*)", re.ASCII)

_OLD_FIELDS = re.compile(r" (?=[A-Za-z][\w-]{0,63}:(?! |$))", re.ASCII)
_DURATION_PART = re.compile(r"([\d.]+)([^\d.]+)")
_UNITS = {"ns": 1, "ms": MILLISECOND, "s": SECOND, "m": MINUTE, "h": HOUR}
_LONGEST_DURATION = 24 * 366 * HOUR


class Unparsable(Exception):
    """Text that has a block's number and not its grammar."""


class Head(msgspec.Struct, gc=False):
    """A block's first line. Where that was cut, what is missing is 0 or None."""

    name: str
    fields: dict[str, str]
    printed_start: str = ""
    day: int = 0
    local_start: int = 0
    total: int | None = None
    offset: int | None = None  # only the old dialect prints its zone


def read_duration(text: str) -> int:
    """A Go duration such as `1m2.5s`. Any other unit is `µs`, however an encoding mangled it."""
    if text.endswith("ms") and text.count("m") == 1 and "s" not in text[:-1] and "h" not in text:
        total = round(float(text[:-2]) * MILLISECOND)
    else:
        total = sum(round(float(size) * _UNITS.get(unit, MICROSECOND)) for size, unit in _DURATION_PART.findall(text))
        total = -total if text[0] == "-" else total
    if abs(total) > _LONGEST_DURATION:
        raise Unparsable
    return total


def read_head(piece: str) -> Head:
    if match := _HEAD.match(piece):
        name, fields, printed, day, minute, seconds, total = match.groups()
        since_midnight, offset = MINUTES[minute] + nanoseconds(seconds), None
    elif match := _OLD_HEAD.match(piece):
        name, fields, printed, day, minute, seconds, zone, total = match.groups()
        since_midnight, offset = MINUTES[minute] + round(float(seconds) * SECOND), zone_offset(zone)
    else:
        return _read_cut_head(piece)
    midnight = DAYS[day]
    duration = read_duration(total) if total else None
    if not midnight or minute > "23:59" or (duration or 0) < 0:
        raise Unparsable
    return Head(unquote(name), read_fields(fields[1:]), printed, midnight, midnight + since_midnight, duration, offset)


def _read_cut_head(piece: str) -> Head:
    name = _NAME.match(piece)
    if "(total time: " in piece:
        raise Unparsable
    if not name:
        return Head("", {})
    fields = read_fields(piece[name.end() + 1 :].partition("\n")[0])
    if fields:
        fields.popitem()  # the cut went through it
    return Head(unquote(name[1]), fields)


def read_end(piece: str) -> int | None:
    """The duration on an END line."""
    match = END.match(piece)
    return read_duration(match[1]) if match else None


def split_old_message(message: str) -> tuple[str, dict[str, str]]:
    name, *fields = _OLD_FIELDS.split(message.rstrip(), maxsplit=1)
    return name, read_fields(fields[0]) if fields else {}
