"""Bounds the bytes of unfinished messages over all connections, without letting one sender stall the rest."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable

from otelk8s.model.limits import Busy

_STALL_SECONDS = 0.5
_PATIENCE = 5.0


class Budget:
    """Past the limit readers wait, but for one, so that some message can always be finished."""

    def __init__(self, limit: int) -> None:
        self.used = 0
        self._limit = limit
        self._holders: set[Holding] = set()
        self._waiting: dict[Holding, asyncio.Future[None]] = {}
        self._overdrawn: Holding | None = None
        self._freed = 0.0

    @property
    def has_room(self) -> bool:
        return self.used < self._limit

    def may_read_much(self, holding: "Holding") -> bool:
        return self.has_room or self._overdrawn is holding

    def add(self, holding: "Holding", size: int) -> None:
        holding.active = time.monotonic()
        if not holding.size:
            holding.since = holding.active
        holding.size += size
        self.used += size
        self._holders.add(holding)

    def release(self, holding: "Holding", keep: int = 0) -> None:
        """A message is done. `keep` is what has come of the next."""
        self.used -= holding.size - keep
        holding.size = keep
        holding.since = self._freed = time.monotonic()
        if not keep:
            self._holders.discard(holding)
        if self._overdrawn is holding:
            self._overdrawn = None
        if self.has_room or not self._overdrawn:
            # The newest first: a flood of stalled senders must not stand before a good one.
            for waiter in reversed(self._waiting.values()):
                if not waiter.done():
                    waiter.set_result(None)
                    if not self.has_room:
                        break

    async def room(self, holding: "Holding") -> None:
        """Wait until more may be read. A reader that holds nothing may always start."""
        began = time.monotonic()
        while holding.size and not self.has_room and self._overdrawn is not holding:
            if not self._overdrawn:
                self._overdrawn = holding
                break
            if time.monotonic() - max(began, self._freed) > _PATIENCE:
                raise Busy(f"other senders hold limits.in_flight_bytes ({self._limit})")
            waiter = self._waiting[holding] = asyncio.get_running_loop().create_future()
            try:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_STALL_SECONDS):
                        await waiter
                if waiter.cancelled():
                    self._evict_stalled()
            finally:
                del self._waiting[holding]
                holding.since = time.monotonic()

    def _evict_stalled(self) -> None:
        """Those that are free to read, keep others waiting, and do not finish."""
        now = time.monotonic()
        for holding in list(self._holders):
            silent = now - max(holding.since, holding.active) > _STALL_SECONDS
            slow = holding is self._overdrawn and now - holding.since > _PATIENCE / 2
            if holding.reading and holding not in self._waiting and (silent or slow):
                holding.evict()


class Holding:
    """One connection's or request's share."""

    def __init__(self, evict: Callable[[], object]) -> None:
        self.evict = evict
        self.size = 0
        self.since = 0.0
        self.active = 0.0  # when bytes last came
        self.reading = True  # false once its message is whole and is being stored


@contextlib.asynccontextmanager
async def request_share(budget: Budget, seconds: float) -> AsyncIterator[Holding]:
    """For reading one request. Raises Busy where it is evicted or takes too long."""
    deadline = asyncio.timeout(seconds)
    holding = Holding(lambda: None if deadline.expired() else deadline.reschedule(0))
    try:
        async with deadline:
            yield holding
    except TimeoutError:
        raise Busy("its request stalled, against limits.in_flight_bytes or limits.idle_seconds") from None
    finally:
        budget.release(holding)
