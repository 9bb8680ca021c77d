"""A call site prints the same keys each time, so one pattern made for those keys finds all their values."""

import re
from collections.abc import Callable

from otelk8s.klog.values import BARE, IN_QUOTES, USUAL, USUAL_PAIR, read_structured, unquote

_MOST_PATTERNS = 256  # each costs up to a millisecond to compile
_MOST_SITES = 2048
_MOST_PAIRS = 24

# A pattern's `fullmatch`, and each key with its group. The first group is the message.
_Shape = tuple[Callable[[str], re.Match[str] | None], tuple[tuple[str, int], ...]]

_BY_PATTERN: dict[str, _Shape] = {}
_PLAIN: dict[str, _Shape] = {}  # by call site, the last shape of a line with no backslash
_ESCAPED: dict[str, _Shape] = {}


def read_structured_like_last(site: str, message: str) -> tuple[str, dict[str, str] | None]:
    """As `read_structured`, for one line."""
    escaped = "\\" in message
    last = _ESCAPED if escaped else _PLAIN
    if (shape := last.get(site)) and (match := shape[0](message)):
        pairs = {}
        for key, group in shape[1]:
            pairs[key] = unquote(match[group]) if escaped else match[group]
        return match[1], pairs or None
    if shape := _shape_of(message, escaped=escaped):
        if len(last) >= _MOST_SITES:
            last.clear()
        last[site] = shape
    return read_structured(message)


def _shape_of(message: str, *, escaped: bool) -> _Shape | None:
    usual = USUAL.fullmatch(message)
    found = list(USUAL_PAIR.finditer(message, usual.end(1))) if usual else []
    text = f'"({IN_QUOTES})"' if escaped else '"([^"]*+)"'
    values = {pair[1]: text if message[pair.start(2) - 1] == '"' else f"({BARE})" for pair in found}
    if not usual or len(values) < len(found) or len(values) > _MOST_PAIRS:
        return None
    pattern = (r'"([^"\\]*+)"' if escaped else text) + "".join(
        f" {re.escape(key)}={value}" for key, value in values.items()
    )
    if pattern not in _BY_PATTERN and len(_BY_PATTERN) < _MOST_PATTERNS:
        _BY_PATTERN[pattern] = re.compile(pattern).fullmatch, tuple((key, at) for at, key in enumerate(values, 2))
    return _BY_PATTERN.get(pattern)
