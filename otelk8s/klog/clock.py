"""klog's wall-clock times, which have no year and no zone, as instants."""

import re
from datetime import UTC, tzinfo

import msgspec

from otelk8s.model.memo import Memo
from otelk8s.model.records import PrintedDate
from otelk8s.model.timestamps import DAY, HOUR, MICROSECOND, MINUTE, SECOND, midnight, to_datetime, zone_offset

_MONTHS = {name: number for number, name in enumerate("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(), 1)}
_QUARTER_HOUR = 15 * MINUTE
_WIDEST_OFFSET = 14 * HOUR
_SHIPPER_LAG = 2 * SECOND
_BLOCK_DATE = re.compile(
    r"\((?:(\d\d-[A-Za-z]{3}-\d{4}) |started: (\d{4}-\d\d-\d\d) [\d:.]+ ([+-]\d{4}) )[^()]{1,60}\) $", re.ASCII
)


def _day(text: str) -> int:
    """`22-Jun-2026` or `2026-06-22`; 0 for no such day."""
    try:
        if text[2] == "-":
            return midnight(int(text[7:]), _MONTHS[text[3:6]], int(text[:2]))
        return midnight(int(text[:4]), int(text[5:7]), int(text[8:]))
    except (KeyError, ValueError):
        return 0


DAYS = Memo(_day)
MINUTES = Memo[str, int](lambda text: int(text[:2]) * HOUR + int(text[3:5]) * MINUTE)


def nanoseconds(seconds: str) -> int:
    """Exact up to the six decimals that klog prints."""
    return int(float(seconds) * 1e6 + 0.5) * MICROSECOND


class Calendar(msgspec.Struct, frozen=True):
    """What to assume of input that does not say."""

    zone: tzinfo = UTC
    year: int | None = None


def first_block_date(text: str) -> PrintedDate | None:
    position = text.find("(total time: ")
    while position >= 0:
        match = _BLOCK_DATE.search(text, max(0, position - 100), position)
        if match and (day := DAYS[match[1] or match[2]]):
            return PrintedDate(day, zone_offset(match[3]) if match[3] else None)
        position = text.find("(total time: ", position + 1)
    return None


def offset_between(local: int, instant: int) -> int | None:
    """The zone that makes a wall-clock time and an instant the same moment, if any does."""
    offset = (local - instant + _QUARTER_HOUR // 2) // _QUARTER_HOUR * _QUARTER_HOUR
    fits = abs(local - instant - offset) <= _SHIPPER_LAG and abs(offset) <= _WIDEST_OFFSET
    return offset if fits else None


def _in_year(year: int, month: int, day: int) -> int:
    """29 February belongs to the last leap year. 0 for no such day."""
    for candidate in range(year, year - 8, -1):
        try:
            return midnight(candidate, month, day)
        except ValueError:
            continue
    return 0


def _latest_day(month: int, day: int, instant: int) -> int:
    limit = instant + _WIDEST_OFFSET + HOUR
    year = to_datetime(limit).year
    found = _in_year(year, month, day)
    return found if found <= limit else _in_year(year - 1, month, day)


class Clock(msgspec.Struct, omit_defaults=True):
    """What one source has shown of its year and zone."""

    day: int = 0  # the wall-clock day that it was last seen on
    dated: bool = False  # whether a block gave the year
    offset: int | None = None
    first: int = 0
    last: int = 0
    # A header whose time starts with `known` lies in the minute that starts at `minute`.
    known: str = "?"
    minute: int = 0
    minute_offset: int = 0

    def learn(self, day: int, offset: int | None) -> None:
        if abs(day - self.day) > 2 * DAY or (offset is not None and offset != self.offset):
            self.known = "?"
        self.day, self.dated = day, True
        if offset is not None:
            self.offset = offset

    def read(self, header: str, seconds: str, stamp: int, calendar: Calendar, wall: int) -> int:
        """The instant of a line with a klog header; 0 if it names no real day."""
        if not header.startswith(self.known, 1) and not self._find_minute(header, seconds, stamp, calendar, wall):
            return 0
        return self.saw(self.minute + nanoseconds(seconds))

    def saw(self, instant: int) -> int:
        self.last = instant
        self.first = self.first or instant
        return instant

    def offset_at(self, local: int, stamp: int, calendar: Calendar) -> int:
        """The zone of a wall-clock time: by the shipper's instant, else as last seen, else as configured."""
        if stamp and (offset := offset_between(local, stamp)) is not None:
            self.offset = offset
        if self.offset is not None:
            return self.offset
        if calendar.zone is UTC:
            return 0
        moment = to_datetime(local).replace(tzinfo=calendar.zone)
        deltas = (moment.replace(fold=fold).utcoffset() for fold in (0, 1))
        earlier, later = (int(delta.total_seconds()) * SECOND if delta else 0 for delta in deltas)
        # The hour that daylight saving repeats: logs go forward.
        return later if earlier > later and local - earlier < self.last - MINUTE else earlier

    def _find_minute(self, header: str, seconds: str, stamp: int, calendar: Calendar, wall: int) -> bool:
        month, day = int(header[1:3]), int(header[3:5])
        minute = MINUTES[header[6:11]]
        since_midnight = minute + nanoseconds(seconds)
        found = _latest_day(month, day, stamp) if stamp else 0
        agreed = bool(found) and offset_between(found + since_midnight, stamp) is not None
        if not agreed and (self.dated or not stamp):
            found = self._day_without_stamp(month, day, calendar, wall)
        if not found or since_midnight > DAY + SECOND:
            return False
        self.day = found
        self.minute_offset = self.offset_at(found + since_midnight, stamp, calendar)
        self.minute = found + minute - self.minute_offset
        # Where the shipper was late, its next second may still tell the zone.
        self.known = header[1:11] if agreed or not stamp else header[1:14]
        return True

    def _day_without_stamp(self, month: int, day: int, calendar: Calendar, wall: int) -> int:
        if not self.day:
            return _in_year(calendar.year, month, day) if calendar.year else _latest_day(month, day, wall)
        previous = to_datetime(self.day)
        months = month - previous.month
        return _in_year(previous.year + (months < -6) - (months > 9), month, day)
