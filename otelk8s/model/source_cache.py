"""A cache by source. A pod's annotations can make one source 256 kB, so the cache counts bytes and not items."""

from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import astuple

from otelk8s.model.sources import Source

Value = TypeVar("Value")

_MOST_BYTES = 8 * 1024 * 1024
_BYTES_OF_AN_ITEM = 600  # what Python adds to the text of a source and its value


class SourceCache(dict[Source, Value]):
    """For values that are about as large as their source. It starts again when it is full."""

    def __init__(self, make: Callable[[Source], Value]) -> None:
        self._make = make
        self._bytes = 0

    def __missing__(self, source: Source) -> Value:
        size = _BYTES_OF_AN_ITEM + 2 * sum(map(len, astuple(source)))
        if self._bytes + size > _MOST_BYTES:
            self.clear()
        value = self._make(source)
        if size <= _MOST_BYTES:
            self[source] = value
            self._bytes += size
        return value

    def clear(self) -> None:
        super().clear()
        self._bytes = 0
