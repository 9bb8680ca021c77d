"""Sorts more items than fit in memory, for the join of files."""

import sqlite3
from collections.abc import Iterator


class TimeSorter:
    """A database with no name is SQLite's own temporary one: it reaches the disk only if it outgrows its cache."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("PRAGMA page_size = 32768")  # an item takes over 1 kB, so small pages mean many writes
        self._database.executescript("PRAGMA journal_mode = OFF; CREATE TABLE items (time INTEGER, item BLOB)")

    def add(self, time: int, item: bytes) -> None:
        self._database.execute("INSERT INTO items VALUES (?, ?)", (time, item))

    def drain(self, *, by_time: bool) -> Iterator[bytes]:
        order = "time, item" if by_time else "rowid"
        for (item,) in self._database.execute(f"SELECT item FROM items ORDER BY {order}"):
            yield item
        self._database.execute("DELETE FROM items")

    def __del__(self) -> None:
        self._database.close()
