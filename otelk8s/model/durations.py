"""Durations as Go prints them: https://pkg.go.dev/time#Duration.String"""

import re

from otelk8s.model.timestamps import DAY, HOUR, MICROSECOND, MILLISECOND, MINUTE, SECOND

_NUMBER = r"\d{1,9}(?:\.\d{1,9})?"
# Microseconds are `µs`, which a wrong encoding on the way can turn into any of these.
_MICROSECONDS = r"(?:[µμu?\ufffd]{1,2}|Âµ)s"
# 692.901813ms, 850µs or 1m2.5s
GO_DURATION = rf"-?(?:{_NUMBER}(?:ms|s|m|h|ns|{_MICROSECONDS})){{1,3}}"

_WHOLE = re.compile(GO_DURATION, re.ASCII)
_PART = re.compile(r"([\d.]+)([^\d.]+)")
_UNITS = {"ns": 1, "ms": MILLISECOND, "s": SECOND, "m": MINUTE, "h": HOUR}
_LONGEST = 366 * DAY


def parse_go_duration(text: str) -> int | None:
    """In nanoseconds. None for other text, and for more than a year."""
    if not _WHOLE.fullmatch(text):
        return None
    total = 0
    for size, unit in _PART.findall(text):
        total += round(float(size) * _UNITS.get(unit, MICROSECOND))
    if total > _LONGEST:
        return None
    return -total if text[0] == "-" else total
