"""The last things of one kind that the stream has shown, for the status page."""

from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

from otelk8s.model.limits import MIB

Item = TypeVar("Item")

WINDOW_RECORDS = 1000
_WINDOW_BYTES = 3 * MIB


class Window(Generic[Item]):
    """Holds the newest items, within a count and a size in bytes."""

    def __init__(self) -> None:
        self.overflowed = False
        self._items: deque[tuple[Item, int]] = deque()
        self._bytes = 0

    def add(self, item: Item, size: int) -> None:
        if size > _WINDOW_BYTES // 16:  # one huge item must not push out all the others
            return
        self._items.append((item, size))
        self._bytes += size
        while len(self._items) > WINDOW_RECORDS or self._bytes > _WINDOW_BYTES:
            _, freed = self._items.popleft()
            self._bytes -= freed
            self.overflowed = True

    def __iter__(self) -> Iterator[Item]:
        return (item for item, _ in self._items)
