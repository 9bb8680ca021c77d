"""A cache for the hot path: a hit is one dictionary look-up, with no call."""

from collections.abc import Callable, Hashable
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

_LARGEST_KEPT = 1024


class Memo(dict[Key, Value]):
    """Starts again when full, and keeps no long key or value, so that input cannot make it grow."""

    def __init__(self, make: Callable[[Key], Value], size: int = 2048) -> None:
        self._make = make
        self._size = size

    def __missing__(self, key: Key) -> Value:
        value = self._make(key)
        if (isinstance(value, bytes) and len(value) > _LARGEST_KEPT) or _characters(key) > _LARGEST_KEPT:
            return value
        if len(self) >= self._size:
            self.clear()
        self[key] = value
        return value


def _characters(key: object) -> int:
    if type(key) is tuple:
        return sum(map(_characters, key))
    return len(key) if isinstance(key, str | bytes) else 0
