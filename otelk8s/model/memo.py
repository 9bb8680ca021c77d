"""A cache for the hot path: a hit is one dictionary look-up, with no call."""

from collections.abc import Callable, Hashable
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

_LARGEST_KEPT = 1024


class Memo(dict[Key, Value]):
    """Starts again when full, and keeps no large value, so that input cannot make it grow."""

    def __init__(self, make: Callable[[Key], Value], size: int = 2048) -> None:
        self._make = make
        self._size = size

    def __missing__(self, key: Key) -> Value:
        value = self._make(key)
        if isinstance(value, bytes) and len(value) > _LARGEST_KEPT:
            return value
        if len(self) >= self._size:
            self.clear()
        self[key] = value
        return value
