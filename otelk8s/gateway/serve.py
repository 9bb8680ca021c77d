"""Starts the parts in order, and stops them in the other."""

import asyncio
import gc
import os
import signal
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from otelk8s import config
from otelk8s.analysis.requests import Request
from otelk8s.enrich.resources import Directory, Enricher
from otelk8s.exporters.delivery import SetAside
from otelk8s.exporters.targets import Targets, backend_of
from otelk8s.gateway.activity import RecentActivity
from otelk8s.gateway.admin import AdminServer
from otelk8s.gateway.health import Health
from otelk8s.gateway.held_trial import fatal_items
from otelk8s.gateway.intake import Intake, queue_limit
from otelk8s.gateway.outbox import Outbox
from otelk8s.gateway.processor import NewPipeline, Processor, pipeline_maker
from otelk8s.gateway.reloading import keeps_otlp, reload, returned_prefixes
from otelk8s.model.limits import Busy
from otelk8s.model.settings import Settings, address_of
from otelk8s.model.telemetry import Counts, Telemetry, log
from otelk8s.model.timestamps import MILLISECOND
from otelk8s.receivers.budget import Budget
from otelk8s.receivers.context import Context
from otelk8s.receivers.listeners import Listener, listeners_of
from otelk8s.report.links import trace_link
from otelk8s.store.dead_letters import DeadLetters
from otelk8s.store.queue import Store
from otelk8s.store.set_aside import set_aside_held

if TYPE_CHECKING:
    from otelk8s.gateway.kafka_lane import KafkaLane

_LINGER_SECONDS = 0.15  # each request also costs a commit
_YOUNG_OBJECTS = 50_000  # a chunk's objects die together, so collecting among them is wasted work


class CannotServe(Exception):
    """The process cannot start, or cannot go on."""


def _drawing(telemetry: Telemetry) -> Callable[[Request], None]:
    from otelk8s.report.terminal import Terminal

    terminal = Terminal()

    def draw(request: Request) -> None:
        try:
            terminal.request(request)
        except Exception as error:
            telemetry.contained("drawing", error)

    return draw


class Gateway:
    """One `serve` process: receivers -> intake -> processor -> outbox -> exporters, with the admin port beside them."""

    def __init__(self, settings: Settings, targets: Targets, load_again: Callable[[], Settings]) -> None:
        self._settings = settings
        self._targets = targets
        self._load_again = load_again
        self._telemetry = telemetry = Telemetry()
        draw = _drawing(telemetry) if settings.console else None
        self._activity = RecentActivity(telemetry, draw, slow_after=settings.join.slow_ms * MILLISECOND)
        self._jobs: list[Callable[[], Coroutine[Any, Any, None]]] = []
        self._directory = directory = config.state_dir_of(settings) if settings.queue.kind == "disk" else None
        store = Store(directory, telemetry)
        self._kubernetes = self._kubernetes_directory()
        self._new_pipeline = self._pipeline_maker()
        self._fatal_state = fatal_items(self._new_pipeline, store.states_at_start())  # before gRPC or Kafka has threads
        dead_letters = DeadLetters(directory, settings.queue.dead_letter_bytes) if directory else None
        telemetry.keeps_dead_letters = dead_letters is not None
        set_aside: SetAside = dead_letters.add if dead_letters else lambda *_: True
        self._outbox = Outbox(store, targets, set_aside, telemetry, _LINGER_SECONDS)
        self._processor = Processor(self._new_pipeline, self._outbox, self._activity, directory)
        self._intake = Intake(settings.queue, self._processor, self._outbox, telemetry)
        self._kafka = self._kafka_lane(set_aside)
        self._outboxes = [self._outbox, *([self._kafka.outbox] if self._kafka else [])]
        self._health = Health(
            self._activity,
            self._outboxes,
            queue_limit(settings.queue),
            dead_letters,
            silent_seconds=settings.admin.silent_seconds,
        )
        self._admin = AdminServer(
            self._health, trace_link(settings.admin.jaeger_url, settings.admin.grafana_url), settings.limits
        )
        telemetry.gauges.append(self._held)
        if settings.admin.metrics_exporter:
            self._jobs.append(self._push_metrics)

    def _kubernetes_directory(self) -> Directory | None:
        if not self._settings.kubernetes.enabled:
            return None
        from otelk8s.enrich.kubernetes import KubernetesDirectory

        directory = KubernetesDirectory(self._settings.kubernetes, self._telemetry)
        self._jobs.append(directory.run)
        return directory

    def _pipeline_maker(self) -> NewPipeline:
        enricher = Enricher(config.defaults_of(self._settings, for_files=False), self._kubernetes)
        return pipeline_maker(self._settings, enricher, self._targets)

    def _kafka_lane(self, set_aside: SetAside) -> "KafkaLane | None":
        receivers = self._settings.receivers
        if not receivers.kafka:
            return None
        from otelk8s.gateway.kafka_lane import KafkaLane

        def new_processor() -> Processor:
            return Processor(self._new_pipeline, outbox, self._activity, self._directory, saves_state=False)

        outbox = Outbox(Store(None, self._telemetry), self._targets, set_aside, self._telemetry)
        lane = KafkaLane(receivers.kafka, self._settings, outbox, new_processor, self._telemetry)
        self._jobs.append(lane.run)
        return lane

    @property
    def _processors(self) -> list[Processor]:
        return [self._processor, *(self._kafka.processors if self._kafka else ())]

    def _held(self) -> Counts:
        return {key: sum(processor.held[key] for processor in self._processors) for key in self._processor.held}

    def _listeners(self) -> dict[str, tuple[Listener, tuple[str, int]]]:
        settings, receivers = self._settings, self._settings.receivers
        returned = returned_prefixes(settings)
        budget = Budget(settings.limits.in_flight_bytes)
        context = Context(
            self._intake.submit,
            self._telemetry,
            settings.limits,
            budget,
            receivers.line_keys,
            returned,
            keep_otlp=keeps_otlp(settings),
        )
        listeners = listeners_of(receivers, context)
        if address := address_of(settings.admin.listen):
            listeners["admin"] = self._admin, address
        return listeners

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        signals: asyncio.Queue[signal.Signals] = asyncio.Queue()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(number, signals.put_nowait, number)
        loop.set_exception_handler(
            lambda _, context: self._telemetry.warn(("loop",), f"{context['message']}: {context.get('exception')!r}")
        )
        await self._restore()
        started: list[Listener] = []
        tasks = [asyncio.create_task(job()) for job in (self._intake.run, *self._jobs)]
        try:
            for name, (listener, (host, port)) in self._listeners().items():
                self._health.listening[name] = f"{host}:{await _start(name, listener, host, port)}"
                started.append(listener)
            self._announce()
            while await self._next_signal(signals, tasks) == signal.SIGHUP:
                await self._reload()
        finally:
            await self._stop(started, tasks)

    async def _restore(self) -> None:
        try:
            if self._fatal_state:
                set_aside_held(self._fatal_state, self._directory, self._telemetry)
                await self._outbox.store.commit((), dict.fromkeys(self._fatal_state), ())
                self._fatal_state = {}
            await self._processor.restore(0)
        except Busy as why:
            raise CannotServe(str(why)) from None

    async def _next_signal(
        self, signals: asyncio.Queue[signal.Signals], tasks: list[asyncio.Task[None]]
    ) -> signal.Signals:
        signalled = asyncio.create_task(signals.get())
        deliveries = [task for outbox in self._outboxes for task in outbox.tasks]
        done, _ = await asyncio.wait([signalled, *tasks, *deliveries], return_when=asyncio.FIRST_COMPLETED)
        for task in done - {signalled}:  # rather than go on acknowledging with a part missing
            raise CannotServe(f"stopping, since a part of the process failed: {task.exception()!r}")
        return signalled.result()

    async def _reload(self) -> None:
        reloaded = await asyncio.to_thread(reload, self._settings, self._load_again, self._telemetry)
        if not reloaded:
            return
        targets_before = self._targets
        self._settings, self._targets = reloaded
        self._new_pipeline = self._pipeline_maker()
        for processor in self._processors:
            processor.new_pipeline = self._new_pipeline
        if self._targets != targets_before:
            for outbox in self._outboxes:
                await outbox.retarget(self._targets)
            self._announce_exporters()

    def _announce(self) -> None:
        self._admin.ready = True
        gc.freeze()
        gc.set_threshold(_YOUNG_OBJECTS)
        log.info("listening: %s", ", ".join(f"{name} {address}" for name, address in self._health.listening.items()))
        self._announce_exporters()
        if self._outbox.waiting:
            log.info("%d spans and records are still queued from before", self._outbox.waiting)

    def _announce_exporters(self) -> None:
        for name, signals in self._targets.items():
            log.info("exporter %s: %s to %s", name, " and ".join(signals), backend_of(signals))
        self._report_orphans()

    def _report_orphans(self) -> None:
        """Queued data belongs to its exporter's name, which the config may no longer have."""
        orphans = [
            f"{items} {signal} items stay queued until an exporter named {exporter} takes them"
            for (exporter, signal), items in self._outbox.store.items.items()
            if items and (exporter, signal) not in self._outbox.lanes
        ]
        self._telemetry.clear_problem("queue")
        if orphans:
            self._telemetry.set_problem("queue", "; ".join(orphans))
            log.warning("%s", "; ".join(orphans))

    async def _stop(self, listeners: list[Listener], tasks: list[asyncio.Task[None]]) -> None:
        seconds = self._settings.shutdown_seconds if self._admin.ready else 0
        self._admin.ready = False
        await self._intake.close()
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
            fate = "stay on disk for the next start" if self._directory else "are lost with the memory queue"
            log.warning("%d spans and records were not sent, and %s", left, fate)
        for outbox in self._outboxes:
            await outbox.close()

    async def _push_metrics(self) -> None:
        from otelk8s.gateway.metrics_push import push_metrics

        await push_metrics(lambda: (self._settings, self._targets), self._admin.metrics.collect, self._telemetry)


async def _start(name: str, listener: Listener, host: str, port: int) -> int:
    try:
        return await listener.start(host, port)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise CannotServe(f"cannot listen on {host}:{port}: {reason}; choose another with --{name}") from None


async def serve(settings: Settings, targets: Targets, load_again: Callable[[], Settings]) -> None:
    await Gateway(settings, targets, load_again).run()
