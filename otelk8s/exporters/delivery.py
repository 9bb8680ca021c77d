"""The one retry loop: drains an exporter's queue, traces first, and gives up only on data that is itself at fault."""

import asyncio
import contextlib
import random
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from otelk8s.exporters.retry_policy import action_for, holds_back_every_signal, seconds_to_wait
from otelk8s.exporters.split import can_split, halves
from otelk8s.exporters.targets import shown
from otelk8s.exporters.transport import Outcome, Transport, without_secrets
from otelk8s.model.batches import Batch, Queued, Signal
from otelk8s.model.limits import Busy
from otelk8s.model.settings import Target
from otelk8s.model.telemetry import Telemetry

_SKIP_LOGS_SECONDS = 300.0  # before a backend that takes only traces is offered logs again
_STRIKES = 5  # failures of one batch, with others passing in between, before it is set aside

# Keeps a refused batch, with its exporter's name and the reason. False where there is no room.
SetAside = Callable[[str, Batch, str], bool]


class Backlog(Protocol):
    """The queue, as the retry loop needs it."""

    bytes: Counter[tuple[str, str]]  # by exporter and signal

    async def oldest(self, exporter: str, signal: Signal, max_bytes: int) -> list[Queued]: ...

    def put_back(self, ids: Sequence[int]) -> None: ...

    async def remove(self, exporter: str, ids: Sequence[int], requeue: Sequence[Batch] = ()) -> None: ...


def transport_for(target: Target, signal: str) -> Transport:
    """Each protocol's library is loaded only where it is used."""
    if target.protocol == "grpc":
        from otelk8s.exporters.otlp_grpc import GrpcTransport

        return GrpcTransport(target, signal)
    if target.protocol == "forward":
        from otelk8s.exporters.forward import ForwardTransport

        return ForwardTransport(target)
    from otelk8s.exporters.otlp_http import HttpTransport

    return HttpTransport(target)


@dataclass
class _Lane:
    """One signal of one exporter, and the rows of the queue that it is sending."""

    signal: Signal
    target: Target
    transport: Transport
    max_bytes: int
    ids: list[int] = field(default_factory=list)  # the rows in hand
    parts: list[Batch] = field(default_factory=list)  # what is left of them to send
    whole: Batch | None = None
    not_before: float = 0
    failures: int = 0
    passes: int = 0
    alone: int = 0  # how many more rows to send one at a time
    strikes: dict[int, tuple[int, int]] = field(default_factory=dict)  # by body: failures, and `passes` at the last


class Delivery:
    """Sends one exporter's queue, a request at a time. A row leaves the queue only once it is sent or set aside."""

    def __init__(
        self,
        name: str,
        targets: Mapping[Signal, Target],
        backlog: Backlog,
        set_aside: SetAside,
        telemetry: Telemetry,
        linger: float,
    ) -> None:
        self.name = name
        self._linger = linger  # after a request, the seconds in which small batches gather for the next
        self._backlog = backlog
        self._set_aside = set_aside
        self._telemetry = telemetry
        self._lanes = {
            signal: _Lane(signal, target, transport_for(target, signal), target.exporter.max_batch_bytes)
            for signal, target in sorted(targets.items(), reverse=True)
        }
        self._wake = asyncio.Event()
        self._skips_logs_until = 0.0

    @property
    def signals(self) -> list[Signal]:
        return list(self._lanes)

    @property
    def skips_logs(self) -> bool:
        return time.monotonic() < self._skips_logs_until

    def wake(self, *, hurry: bool = False) -> None:
        if hurry:
            self._linger = 0
            for lane in self._lanes.values():
                lane.not_before = 0
        self._wake.set()

    async def run(self) -> None:
        while True:
            self._wake.clear()
            now = time.monotonic()
            for lane in self._lanes.values():
                if lane.not_before <= now and await self._step(lane):
                    await asyncio.sleep(0)
                    break
            else:
                waits = [lane.not_before - now for lane in self._lanes.values() if lane.not_before > now]
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(waits, default=None)):
                        await self._wake.wait()

    async def close(self) -> None:
        for lane in self._lanes.values():
            await lane.transport.close()

    async def _step(self, lane: _Lane) -> bool:
        """Returns whether there was anything to do."""
        try:
            if not lane.ids and not await self._take(lane):
                return False
            if lane.parts:
                await self._send_first(lane)
            if lane.ids and not lane.parts:
                await self._backlog.remove(self.name, lane.ids)
                lane.ids = []
                little_left = self._backlog.bytes[self.name, lane.signal] < lane.max_bytes // 2
                if little_left and not (lane.alone or lane.strikes):
                    lane.not_before = max(lane.not_before, time.monotonic() + self._linger)
        except Busy as trouble:
            self._telemetry.store_trouble("write_failed", str(trouble))
            lane.not_before = time.monotonic() + 1
        return True

    async def _take(self, lane: _Lane) -> bool:
        rows = await self._backlog.oldest(self.name, lane.signal, 0 if lane.alone or lane.strikes else lane.max_bytes)
        if rows:
            lane.alone = max(0, lane.alone - 1)
            lane.ids = [row.id for row in rows]
            body = b"".join(row.batch.body for row in rows)
            lane.whole = Batch(lane.signal, sum(row.batch.items for row in rows), body)
            lane.parts = [lane.whole]
        else:
            lane.strikes.clear()
        return bool(rows)

    async def _send_first(self, lane: _Lane) -> None:
        batch = lane.parts[0]
        if lane.signal == "logs" and self.skips_logs:
            self._telemetry.dropped(self.name, "logs", "skipped", lane.parts.pop(0).items)
        elif len(batch.body) > lane.max_bytes and can_split(batch):
            lane.parts[:1] = halves(batch)
        else:
            outcome = await self._send(lane, batch.body)
            if outcome.kind == "sent":
                self._passed(lane, outcome)
            else:
                await self._did_not_pass(lane, outcome)

    async def _send(self, lane: _Lane, body: bytes) -> Outcome:
        try:
            return await lane.transport.send(body)
        except OSError as error:
            return Outcome("denied", f"cannot read the credentials: {error}")

    def _passed(self, lane: _Lane, outcome: Outcome) -> None:
        batch = lane.parts.pop(0)
        rejected = min(outcome.rejected, batch.items)
        self._telemetry.exported(self.name, lane.signal, batch.items - rejected)
        if rejected or outcome.detail:
            said = f"the backend rejected {rejected} of {batch.items} {lane.signal} items"
            self._telemetry.dropped(
                self.name, lane.signal, "rejected", rejected, f"{said}: {self._detail(lane, outcome)}"
            )
        lane.failures, lane.passes = 0, lane.passes + 1
        if lane.strikes and hash(batch.body) in lane.strikes:
            lane.strikes.clear()  # what failed has passed, so the backend was at fault

    async def _did_not_pass(self, lane: _Lane, outcome: Outcome) -> None:
        batch = lane.parts[0]
        if outcome.kind == "absent" and await self._takes_only_traces(lane):
            self._skips_logs_until = time.monotonic() + _SKIP_LOGS_SECONDS
            advice = "this backend takes traces and no logs, so logs are skipped; --signals traces saves the work"
            self._telemetry.dropped(self.name, "logs", "skipped", 0, advice)
            return
        if outcome.kind == "too_large" and (await self._send(lane, b"")).kind == "too_large":
            outcome = Outcome("throttled", outcome.detail)  # an empty request is not too large, so this is a rate limit
        match action_for(outcome, joined=batch is lane.whole and len(lane.ids) > 1, can_split=can_split(batch)):
            case "split":
                lane.max_bytes = min(lane.max_bytes, max(len(batch.body) * 3 // 4, 16 * 1024))
                lane.parts[:1] = halves(batch)
                return
            case "separate":
                lane.alone = len(lane.ids)
            case "set_aside" | "suspect" as action:
                if (action == "set_aside" or self._strike(lane)) and await self._give_up(lane, outcome):
                    return
                await self._backlog.remove(self.name, lane.ids, requeue=lane.parts)  # so that others can go first
                lane.ids, lane.parts = [], []
        self._wait(lane, outcome)

    async def _takes_only_traces(self, lane: _Lane) -> bool:
        traces = self._lanes.get("traces")
        if lane.signal != "logs" or lane.target.explicit or not traces:
            return False
        return (await self._send(traces, b"")).kind == "sent"

    @staticmethod
    def _strike(lane: _Lane) -> bool:
        """A failure counts against a batch only where another has passed since its last."""
        key = hash(lane.parts[0].body)
        count, passes = lane.strikes.get(key, (0, -1))
        if len(lane.strikes) < 1000 or key in lane.strikes:
            lane.strikes[key] = count + (passes != lane.passes), lane.passes
        return key in lane.strikes and lane.strikes[key][0] >= _STRIKES

    async def _give_up(self, lane: _Lane, outcome: Outcome) -> bool:
        detail = self._detail(lane, outcome)
        if not await asyncio.to_thread(self._set_aside, self.name, lane.parts[0], detail):
            return False
        batch = lane.parts.pop(0)
        lane.strikes.pop(hash(batch.body), None)
        said = f"{detail}; {batch.items} {lane.signal} items were refused, and are set aside"
        self._telemetry.dropped(self.name, lane.signal, "dead_letter", batch.items, said)
        return True

    def _wait(self, lane: _Lane, outcome: Outcome) -> None:
        if lane.parts and lane.parts[0] is lane.whole:
            self._backlog.put_back(lane.ids)
            lane.ids, lane.parts, lane.whole = [], [], None
        self._telemetry.export_failed(self.name, lane.signal, outcome.kind, self._detail(lane, outcome))
        lane.not_before = time.monotonic() + seconds_to_wait(outcome, lane.failures, random.random())
        lane.failures += 1
        if holds_back_every_signal(outcome):
            for other in self._lanes.values():
                if not other.target.explicit and not lane.target.explicit:
                    other.not_before = max(other.not_before, lane.not_before)

    @staticmethod
    def _detail(lane: _Lane, outcome: Outcome) -> str:
        return f"{shown(lane.target.url)}: {without_secrets(outcome.detail, lane.target)}"
