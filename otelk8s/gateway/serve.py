"""Starts the parts in order, and stops them in the other."""

import asyncio
import gc
import os
import signal
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from otelk8s import config
from otelk8s.enrich.resources import Enricher
from otelk8s.exporters.delivery import SetAside
from otelk8s.exporters.targets import Targets, backend_of
from otelk8s.gateway.activity import RecentActivity
from otelk8s.gateway.admin import AdminServer
from otelk8s.gateway.health import Health
from otelk8s.gateway.intake import Intake, queue_limit
from otelk8s.gateway.outbox import Outbox
from otelk8s.gateway.processor import Processor
from otelk8s.model.records import Block, Record
from otelk8s.model.settings import Settings, address_of
from otelk8s.model.sources import Source
from otelk8s.model.telemetry import Telemetry, log
from otelk8s.receivers.budget import Budget
from otelk8s.receivers.context import Context
from otelk8s.receivers.listeners import Listener, listeners_of
from otelk8s.report.links import trace_link
from otelk8s.store.dead_letters import DeadLetters
from otelk8s.store.queue import Store

if TYPE_CHECKING:
    from otelk8s.gateway.kafka_lane import KafkaLane

_LINGER_SECONDS = 0.15  # each request also costs a commit
_YOUNG_OBJECTS = 50_000  # a chunk's objects die together, so collecting among them is wasted work


class CannotServe(Exception):
    """The process cannot start, or cannot go on."""


def _drawing() -> Callable[[Source, Record, Block], None]:
    from otelk8s.analysis.requests import request_of
    from otelk8s.report.terminal import Terminal

    terminal = Terminal()
    return lambda source, record, block: terminal.request(request_of(record, block, source))


class Gateway:
    """One `serve` process: receivers -> intake -> processor -> outbox -> exporters, with the admin port beside them."""

    def __init__(self, settings: Settings, targets: Targets) -> None:
        self._settings = settings
        self._targets = targets
        self._telemetry = telemetry = Telemetry()
        self._activity = RecentActivity(telemetry, _drawing() if settings.console else None)
        self._jobs: list[Callable[[], Coroutine[Any, Any, None]]] = []
        directory = config.state_dir_of(settings) if settings.queue.kind == "disk" else None
        self._dead_letters = DeadLetters(directory, settings.queue.dead_letter_bytes) if directory else None
        set_aside: SetAside = self._dead_letters.add if self._dead_letters else lambda *_: True
        self._outbox = Outbox(Store(directory, telemetry), targets, set_aside, telemetry, _LINGER_SECONDS)
        enricher = self._enricher()
        self._processor = Processor(settings, enricher, self._outbox, self._activity)
        self._intake = Intake(settings.queue, self._processor, self._outbox, telemetry)
        self._kafka: KafkaLane | None = None
        if settings.receivers.kafka:
            from otelk8s.gateway import kafka_lane

            outbox = Outbox(Store(None, telemetry), targets, set_aside, telemetry)
            self._kafka = kafka_lane.KafkaLane(settings, settings.receivers.kafka, enricher, outbox, self._activity)
            self._jobs.append(self._kafka.run)
        self._outboxes = [self._outbox, *([self._kafka.outbox] if self._kafka else [])]
        self._health = Health(
            self._activity, self._outboxes, queue_limit(settings.queue), self._dead_letters, self._held_lines, {}
        )
        self._admin = AdminServer(
            self._health, trace_link(settings.admin.jaeger_url, settings.admin.grafana_url), settings.limits
        )
        if settings.admin.metrics_exporter:
            self._jobs.append(self._push_metrics)

    def _enricher(self) -> Enricher:
        directory = None
        if self._settings.kubernetes.enabled:
            from otelk8s.enrich.kubernetes import KubernetesDirectory

            directory = KubernetesDirectory(self._settings.kubernetes, self._telemetry)
            self._jobs.append(directory.run)
        return Enricher(config.defaults_of(self._settings, for_files=False), directory)

    def _held_lines(self) -> int:
        processors = [self._processor, *(self._kafka.processors if self._kafka else ())]
        return sum(len(list(processor.held.held_origins())) for processor in processors)

    def _listeners(self) -> dict[str, tuple[Listener, tuple[str, int]]]:
        settings, receivers = self._settings, self._settings.receivers
        returned = tuple(each.tag_prefix for each in settings.exporters.values() if each.protocol == "forward")
        budget = Budget(settings.limits.in_flight_bytes)
        context = Context(self._intake.submit, self._telemetry, settings.limits, budget, receivers.line_keys, returned)
        listeners = listeners_of(receivers, context)
        if address := address_of(settings.admin.listen):
            listeners["admin"] = self._admin, address
        return listeners

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stopping.set)
        loop.set_exception_handler(
            lambda _, context: self._telemetry.warn(("loop",), f"{context['message']}: {context.get('exception')!r}")
        )
        started: list[Listener] = []
        tasks = [asyncio.create_task(job()) for job in (self._intake.run, *self._jobs)]
        try:
            for name, (listener, (host, port)) in self._listeners().items():
                try:
                    self._health.listening[name] = f"{host}:{await listener.start(host, port)}"
                except OSError as error:
                    reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
                    raise CannotServe(
                        f"cannot listen on {host}:{port}: {reason}; choose another with --{name}"
                    ) from None
                started.append(listener)
            self._announce()
            signalled = asyncio.create_task(stopping.wait())
            deliveries = [task for outbox in self._outboxes for task in outbox.tasks]
            done, _ = await asyncio.wait([signalled, *tasks, *deliveries], return_when=asyncio.FIRST_COMPLETED)
            for task in done - {signalled}:  # rather than go on acknowledging with a part missing
                raise CannotServe(f"stopping, since a part of the process failed: {task.exception()!r}")
        finally:
            await self._stop(started, tasks)

    def _announce(self) -> None:
        self._admin.ready = True
        gc.freeze()
        gc.set_threshold(_YOUNG_OBJECTS)
        log.info("listening: %s", ", ".join(f"{name} {address}" for name, address in self._health.listening.items()))
        for name, signals in self._targets.items():
            log.info("exporter %s: %s to %s", name, " and ".join(signals), backend_of(signals))
        store = self._outbox.store
        if self._outbox.waiting:
            log.info("%d spans and records are still queued from before", self._outbox.waiting)
        for exporter, kind in set(+store.items) - set(self._outbox.lanes):
            message = (
                f"{store.items[exporter, kind]} {kind} items stay queued until an exporter named {exporter} takes them"
            )
            self._telemetry.warn(("orphans", exporter, kind), message)

    async def _stop(self, listeners: list[Listener], tasks: list[asyncio.Task[None]]) -> None:
        seconds = self._settings.shutdown_seconds if self._admin.ready else 0
        self._admin.ready = False
        self._intake.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        receivers = [listener for listener in listeners if listener is not self._admin]
        await asyncio.gather(
            *(each.stop() for each in receivers), *(outbox.drain(seconds) for outbox in self._outboxes)
        )
        if self._kafka:
            await self._kafka.close()
        if self._admin in listeners:
            await self._admin.stop()
        if left := self._outbox.waiting:
            fate = "stay on disk for the next start" if self._dead_letters else "are lost with the memory queue"
            log.warning("%d spans and records were not sent, and %s", left, fate)
        for outbox in self._outboxes:
            await outbox.close()

    async def _push_metrics(self) -> None:
        from otelk8s.gateway.metrics_push import push_metrics

        await push_metrics(self._settings, self._targets, self._admin.metrics.collect, self._telemetry)


async def serve(settings: Settings, targets: Targets) -> None:
    await Gateway(settings, targets).run()
