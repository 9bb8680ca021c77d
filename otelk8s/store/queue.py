"""The queue. Output, held state and chunk ids are committed together, and only a commit can lead to an ack."""

import contextlib
import shutil
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from zlib import crc32

from otelk8s.model.batches import Batch, Queued, Signal
from otelk8s.model.limits import MIB, Busy
from otelk8s.model.telemetry import Telemetry
from otelk8s.store import database
from otelk8s.store.salvage import salvage

Lane = tuple[str, str]  # exporter and signal

_ROW_OVERHEAD = 128
_MOST_ROWS_TAKEN = 500
_CHUNK_SECONDS = 3600
_MOST_CHUNKS = 100_000
_LARGEST_EMPTY_FILE = 64 * MIB


class Store:
    """Batches that wait for each exporter, held state and the ids of recent chunks. With no directory, in memory."""

    def __init__(self, directory: Path | None, telemetry: Telemetry) -> None:
        self.items: Counter[Lane] = Counter()
        self.bytes: Counter[Lane] = Counter()
        self.on_removal: Callable[[], None] = lambda: None
        self._telemetry = telemetry
        self._lock = database.lock(directory) if directory else None
        self._path = database.store_path(directory, telemetry) if directory else None
        self._taken: set[int] = set()
        self._next_id = 1
        self._pruned = 0.0
        try:
            try:
                self._db = database.connect(self._path)
            except (sqlite3.Error, UnicodeDecodeError) as error:
                if not (self._path and database.is_damage(error)):
                    raise
                self._db = salvage(self._path, error, telemetry)
        except (sqlite3.Error, OSError) as error:
            raise database.StoreError(f"cannot open the store in {directory}: {error}") from None
        self._count()

    def _count(self) -> None:
        self.items.clear()
        self.bytes.clear()
        sums = f"sum(items), sum(length(body) + {_ROW_OVERHEAD}), max(id)"
        query = f"SELECT exporter, signal, {sums} FROM batches GROUP BY 1, 2"
        for exporter, signal, items, size, last in self._db.execute(query):
            self.items[exporter, signal], self.bytes[exporter, signal] = items, size
            self._next_id = max(self._next_id, last + 1)

    @property
    def size(self) -> int:
        return self.bytes.total()

    @contextlib.contextmanager
    def _guarded(self, *, write: bool = False) -> Iterator[None]:
        """Any failure leaves the store as it was, and comes out as Busy."""
        try:
            if write:
                self._db.execute("BEGIN")
            yield
            if write:
                self._db.execute("COMMIT")
        except sqlite3.Error as error:
            with contextlib.suppress(sqlite3.Error):
                self._db.rollback()
            if self._path and database.is_damage(error):
                self._db.close()
                with contextlib.suppress(sqlite3.Error, OSError):
                    self._db = salvage(self._path, error, self._telemetry)
                    self._count()
            raise Busy(f"the store cannot be used now: {error}") from None

    def has_seen(self, chunk: str) -> bool:
        with self._guarded():
            return bool(self._db.execute("SELECT 1 FROM chunks WHERE key = ?", (chunk,)).fetchone())

    def saved_states(self) -> dict[str, bytes]:
        with self._guarded():
            return dict(self._db.execute("SELECT key, state FROM sources WHERE typeof(state) = 'blob'"))

    def commit(
        self, batches: Sequence[tuple[str, Batch]], states: Mapping[str, bytes | None], chunks: Iterable[str]
    ) -> None:
        now = time.time()
        with self._guarded(write=True):
            self._insert(batches, now)
            for key, state in states.items():
                if state is None:
                    self._db.execute("DELETE FROM sources WHERE key = ?", (key,))
                elif not self._db.execute("UPDATE sources SET state = ? WHERE key = ?", (state, key)).rowcount:
                    self._db.execute("INSERT INTO sources (key, state) VALUES (?, ?)", (key, state))
            if now - self._pruned > 10:
                self._pruned = now
                forget = "DELETE FROM chunks WHERE seen < ? OR id <= (SELECT max(id) FROM chunks) - ?"
                self._db.execute(forget, (now - _CHUNK_SECONDS, _MOST_CHUNKS))
            self._db.executemany(
                "INSERT OR IGNORE INTO chunks (key, seen) VALUES (?, ?)", ((key, now) for key in chunks)
            )
        self._add(batches)

    def check_room(self) -> None:
        """Raises Busy while neither the file nor its disk has room for a usual write."""
        if self._path:
            with self._guarded():
                spare = self._spare_bytes()
            with contextlib.suppress(OSError):
                if spare + shutil.disk_usage(self._path.parent).free < 2 * MIB:
                    raise Busy("the disk of the state directory is full")

    def _spare_bytes(self) -> int:
        return int(self._db.execute("PRAGMA freelist_count").fetchone()[0]) * database.PAGE_SIZE

    def _insert(self, batches: Sequence[tuple[str, Batch]], created: float) -> None:
        for exporter, batch in batches:
            row = (self._next_id, exporter, batch.signal, created, batch.items, crc32(batch.body), batch.body)
            self._db.execute("INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            self._next_id += 1

    def _add(self, batches: Sequence[tuple[str, Batch]]) -> None:
        for exporter, batch in batches:
            self.items[exporter, batch.signal] += batch.items
            self.bytes[exporter, batch.signal] += len(batch.body) + _ROW_OVERHEAD

    def take(self, exporter: str, signal: Signal, max_bytes: int) -> list[Queued]:
        """The oldest rows, as many as fit and at least one. They stay stored until they are replaced."""
        rows: list[Queued] = []
        while self.bytes[exporter, signal] and not rows:
            damaged = []
            with self._guarded():
                for row_id, items, checksum, body in self._oldest(exporter, signal, max_bytes):
                    if isinstance(body, bytes) and crc32(body) == checksum:
                        rows.append(Queued(row_id, Batch(signal, items, body)))
                    else:
                        damaged.append((row_id, items))
            if not damaged:
                break
            self.replace(exporter, [row_id for row_id, _ in damaged], [])
            lost = sum(items for _, items in damaged)
            self._telemetry.dropped(
                exporter, signal, "damaged", lost, f"{lost} {signal} items in the store were damaged on disk"
            )
        self._taken.update(row.id for row in rows)
        return rows

    def _oldest(self, exporter: str, signal: str, max_bytes: int) -> list[tuple[int, int, int, bytes]]:
        lane = "FROM batches WHERE exporter = ? AND signal = ?"
        size = last = 0
        sizes = self._db.execute(
            f"SELECT id, length(body) {lane} ORDER BY id LIMIT {_MOST_ROWS_TAKEN}", (exporter, signal)
        )
        with contextlib.closing(sizes):
            for row_id, length in sizes:
                size += length
                if last and size > max_bytes:
                    break
                last = row_id
        query = f"SELECT id, items, checksum, body {lane} AND id <= ? ORDER BY id"
        return self._db.execute(query, (exporter, signal, last)).fetchall()

    async def oldest(self, exporter: str, signal: Signal, max_bytes: int) -> list[Queued]:
        return self.take(exporter, signal, max_bytes)

    async def remove(self, exporter: str, ids: Sequence[int], requeue: Sequence[Batch] = ()) -> None:
        self.replace(exporter, ids, requeue)

    def put_back(self, ids: Sequence[int]) -> None:
        self._taken.difference_update(ids)

    def replace(self, exporter: str, ids: Sequence[int], batches: Sequence[Batch]) -> None:
        """Remove rows, and queue what is left of them at the back."""
        chosen = f"FROM batches WHERE id IN ({', '.join('?' * len(ids))})"
        added = [(exporter, batch) for batch in batches]
        with self._guarded(write=True):
            removed = self._db.execute(f"SELECT signal, items, length(body), created {chosen}", ids).fetchall()
            self._db.execute(f"DELETE {chosen}", ids)
            self._insert(added, min((row[3] for row in removed), default=time.time()))
        for signal, items, length, _ in removed:
            self.items[exporter, signal] -= items
            self.bytes[exporter, signal] -= length + _ROW_OVERHEAD
        self._add(added)
        self.put_back(ids)
        with contextlib.suppress(sqlite3.Error):
            if not self.size and self._spare_bytes() > _LARGEST_EMPTY_FILE:
                self._db.execute("VACUUM")  # gives an outage's disk space back
        self.on_removal()

    def drop_oldest(self, excess: int) -> None:
        """Free at least so many bytes: logs first, and traces last."""
        goal = self.size - excess
        for signal in ("logs", "forward", "traces"):
            while self.size > goal:
                with self._guarded():
                    query = "SELECT id, exporter, items FROM batches WHERE signal = ? ORDER BY id"
                    with contextlib.closing(self._db.execute(query, (signal,))) as rows:
                        row = next((row for row in rows if row[0] not in self._taken), None)
                if row is None:
                    break
                self.replace(row[1], [row[0]], [])
                self._telemetry.dropped(
                    row[1], signal, "queue_full", row[2], "the queue is full, so its oldest data is dropped"
                )

    def age(self, lane: Lane) -> float:
        """Seconds that the first row in line has waited."""
        query = "SELECT created FROM batches WHERE exporter = ? AND signal = ? ORDER BY id LIMIT 1"
        with contextlib.suppress(Busy), self._guarded():
            for (created,) in self._db.execute(query, lane):
                return float(max(0, time.time() - created))
        return 0

    def close(self) -> None:
        self._db.close()
        if self._lock:
            self._lock.close()
