"""Between the receivers and the store: one commit for all that is waiting, and backpressure when there is no room."""

import asyncio
import contextlib
import time
from collections.abc import Sequence

from otelk8s.gateway.outbox import Outbox
from otelk8s.gateway.processor import Processor
from otelk8s.model.limits import MIB, Busy
from otelk8s.model.records import Chunk
from otelk8s.model.settings import Queue
from otelk8s.model.telemetry import Telemetry

_TICK_SECONDS = 0.1
_RETRY_SECONDS = 0.25
_NEARLY_DUE_SECONDS = 2.5  # held data that is due this soon goes out at shutdown
_FREED_ON_A_FULL_DISK = 8 * MIB
_MOST_LINES_AT_ONCE = 5000

Submission = tuple[str, Sequence[Chunk], asyncio.Future[None]]


def queue_limit(queue: Queue) -> int:
    return queue.max_bytes or (1024 if queue.kind == "disk" else 64) * MIB


def count_received(telemetry: Telemetry, receiver: str, chunk: Chunk) -> int:
    lines = sum(len(run.texts) for run in chunk.runs)
    telemetry.counts["records.received", receiver] += lines + chunk.looped
    if chunk.looped:
        telemetry.looped(chunk.looped)
    if chunk.sourceless:
        telemetry.sourceless()
    return lines


class Intake:
    """Takes chunks from all receivers, and answers each sender only once its chunks are stored."""

    def __init__(self, queue: Queue, processor: Processor, outbox: Outbox, telemetry: Telemetry) -> None:
        self._limit = queue_limit(queue)
        self._drops = queue.when_full == "drop_oldest"
        self._durable = queue.kind == "disk"
        self._processor = processor
        self._outbox = outbox
        self._telemetry = telemetry
        self._waiting: list[Submission] = []
        self._work = asyncio.Event()
        self._accepting_seconds = self._ticked = 0.0
        self._read_at = time.monotonic()
        self._pushing_back = self._closed = False

    def _now(self) -> float:
        """The clock for held data. It stands still while no input can come: when pushing back, or in a long commit."""
        moment = time.monotonic()
        if not self._pushing_back:
            self._accepting_seconds += min(moment - self._read_at, 2 * _TICK_SECONDS)
        self._read_at = moment
        return self._accepting_seconds

    async def submit(self, receiver: str, chunks: Sequence[Chunk], patience: float) -> None:
        deadline = time.monotonic() + patience
        while True:
            if self._closed:
                raise Busy("otelk8s is shutting down")
            stored: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            self._waiting.append((receiver, chunks, stored))
            self._work.set()
            try:
                return await stored
            except Busy:
                if time.monotonic() >= deadline:
                    raise
            await self._outbox.progress(_RETRY_SECONDS)

    async def run(self) -> None:
        while True:
            busy = self._processor.held.holds or self._pushing_back
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_TICK_SECONDS if busy else None):
                    await self._work.wait()
            self._work.clear()
            self._store_waiting()
            if self._tick_is_due():
                self._tick()
            if self._waiting:
                self._work.set()
                await asyncio.sleep(0)

    def _tick_is_due(self, *, early: bool = False) -> bool:
        """A chunk's commit may take a tick's work early, which saves the tick a commit of its own."""
        return time.monotonic() - self._ticked >= _TICK_SECONDS * (0.4 if early else 0.9)

    def _tick(self) -> None:
        self._ticked = time.monotonic()
        try:
            self._make_room()
            if self._pushing_back:
                self._outbox.store.check_room()
            self._processor.expire(self._now())
        except Busy as why:
            self._set_trouble(why)
        else:
            self._set_trouble(None)

    def _store_waiting(self) -> None:
        taken: list[Submission] = []
        lines = 0
        while self._waiting and lines < _MOST_LINES_AT_ONCE:
            if not (submission := self._waiting.pop(0))[2].done():
                taken.append(submission)
                lines += sum(len(run.texts) for chunk in submission[1] for run in chunk.runs)
        if not taken:
            return
        try:
            self._store([(receiver, chunk) for receiver, chunks, _ in taken for chunk in chunks])
        except Busy as why:
            self._set_trouble(why)
            for _, _, stored in taken:
                stored.set_exception(Busy(str(why)))
        else:
            for _, _, stored in taken:
                stored.set_result(None)

    def _store(self, chunks: list[tuple[str, Chunk]]) -> None:
        seen: set[str] = set()
        is_new = []
        for _, chunk in chunks:
            is_new.append(not (chunk.id and (chunk.id in seen or self._outbox.store.has_seen(chunk.id))))
            seen.add(chunk.id)
        if fresh := [chunk for (_, chunk), new in zip(chunks, is_new, strict=True) if new and chunk.runs]:
            self._make_room()
            try:
                self._processor.take(fresh, self._now(), expires=(expires := self._tick_is_due(early=True)))
                self._ticked = time.monotonic() if expires else self._ticked
            except Busy:
                if not self._drops:
                    raise
                self._outbox.store.drop_oldest(_FREED_ON_A_FULL_DISK)
                self._processor.take(fresh, self._now())
            self._set_trouble(None)
        for (receiver, chunk), new in zip(chunks, is_new, strict=True):
            lines = count_received(self._telemetry, receiver, chunk)
            if not new:
                self._telemetry.ignored("resent", lines)

    def _make_room(self) -> None:
        store = self._outbox.store
        if store.size >= self._limit and self._drops:
            store.drop_oldest(store.size - self._limit + 1)
        elif store.size >= self._limit:
            raise Busy(f"the queue is full (queue.max_bytes, {self._limit})")

    def _set_trouble(self, why: Busy | None) -> None:
        self._now()
        self._pushing_back = why is not None
        if why:
            self._telemetry.problems["input"] = f"senders are being pushed back: {why}"
        else:
            self._telemetry.problems.pop("input", None)

    def close(self) -> None:
        """On disk a part of a block stays for the next start, so that the block is not split."""
        self._closed = True
        self._store_waiting()
        with contextlib.suppress(Busy):
            if self._durable:
                now = self._now()
                self._processor.expire(now + _NEARLY_DUE_SECONDS, clock=now)
            else:
                self._processor.close()
