"""Decodes messages without stalling the event loop, and bounds the memory of those that wait to be stored.

budget.py bounds messages as they are sent. A message can be a thousand times larger once decoded, so this counts again.
"""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from itertools import groupby
from typing import NamedTuple

from otelk8s.model.limits import Busy
from otelk8s.model.records import Chunk

LIGHT_BYTES = 64 * 1024  # a message up to this size, and not compressed, is decoded on the event loop
_THREADS = 2  # so that one costly message leaves a thread for the others
_PATIENCE = 60.0
_LINE_BYTES = 200  # what Python's objects add to a line's text


class Decoded(NamedTuple):
    """What one or more messages held."""

    chunks: Sequence[Chunk]
    acks: Sequence[bytes] = ()  # Forward only: the ids to acknowledge
    not_logs: int = 0  # Forward only: messages of metrics or traces


class Decoder:
    """Shared by all receivers."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._sizes: list[int] = []  # of the messages that are decoded and not yet stored
        self._freed = asyncio.Event()
        self._threads = asyncio.Semaphore(_THREADS)

    @contextlib.asynccontextmanager
    async def decoded(
        self, decode: Callable[[], Decoded], *, heavy: bool, resends: bool = True
    ) -> AsyncIterator[Decoded]:
        """Waits for room, decodes, and counts the result until the block ends.

        Raises Busy after a long wait, but only for a sender that `resends` what it gets no answer to.
        """
        if heavy or not self._has_room():
            result = await self._in_turn(decode, heavy, _PATIENCE if resends else None)
        else:
            result = decode()
        size = sum(map(_size_of, result.chunks))
        self._sizes.append(size)
        try:
            yield result
        finally:
            self._sizes.remove(size)
            self._freed.set()

    def _has_room(self) -> bool:
        """The largest message is left out of the sum, so that no single one can make the others wait."""
        return sum(self._sizes) - max(self._sizes, default=0) < self._limit

    async def _in_turn(self, decode: Callable[[], Decoded], heavy: bool, patience: float | None) -> Decoded:
        try:
            async with asyncio.timeout(patience), contextlib.AsyncExitStack() as turn:
                if heavy:
                    await turn.enter_async_context(self._threads)
                while not self._has_room():
                    self._freed.clear()
                    await self._freed.wait()
                turn.pop_all()  # the thread's turn ends with its work, even if the sender has gone by then
        except TimeoutError:
            raise Busy(f"messages that wait to be stored hold limits.in_flight_bytes ({self._limit})") from None
        if not heavy:
            return decode()
        running = _on_a_thread(decode)
        result = asyncio.shield(running)  # first, so that the result is counted before the next turn starts
        running.add_done_callback(lambda _: self._threads.release())
        return await result


def _on_a_thread(decode: Callable[[], Decoded]) -> asyncio.Future[Decoded]:
    """The thread is a daemon, which an executor's are not, so that it cannot delay the process's exit."""
    result: Future[Decoded] = Future()

    def run() -> None:
        try:
            result.set_result(decode())
        except Exception as error:
            result.set_exception(error.with_traceback(None))  # its frames would keep all that was decoded

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(result)


def _size_of(chunk: Chunk) -> int:
    size = 0
    for run in chunk.runs:
        size += len(run.source.attributes) + sum(map(len, run.texts)) + _LINE_BYTES * len(run.texts)
        for origin, _ in groupby(filter(None, run.origins)):  # neighbours mostly share one
            size += _LINE_BYTES + len(origin.attributes) + len(origin.body) + len(origin.entry)
            size += len(origin.otlp_record)
    return size
