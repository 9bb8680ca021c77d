"""The intake, processor and store of `serve`, in this process. Nothing is exported: output stays in the queue."""

import asyncio
import functools
import math

import msgspec

from otelk8s.enrich.resources import Defaults, Enricher
from otelk8s.exporters.targets import resolve_targets
from otelk8s.gateway.activity import RecentActivity
from otelk8s.gateway.intake import Intake
from otelk8s.gateway.outbox import Outbox
from otelk8s.gateway.processor import Processor, pipeline_maker
from otelk8s.model.records import Chunk
from otelk8s.model.settings import Settings
from otelk8s.model.sources import Source
from otelk8s.model.telemetry import Telemetry
from otelk8s.store.queue import Store
from tests.support import logs
from tests.support.otlp import Output
from tests.support.reading import run_of

_NEVER_DIALLED = {"default": {"endpoint": "http://127.0.0.1:1", "protocol": "http/protobuf"}}


def in_a_loop(test):
    """Lets pytest run an async test."""

    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(test(*arguments, **fixtures))

    return run


def chunk_of(lines, source="test", chunk_id=""):
    return Chunk([run_of(list(logs.with_stamps(lines)), Source(name=source))], chunk_id)


class CommitPath:
    """`settings` are keys of the config file. Leaving the `async with` block is like a kill: nothing is flushed."""

    def __init__(self, directory=None, on_block=None, **settings):
        self.settings = msgspec.convert({"exporters": _NEVER_DIALLED} | settings, Settings)
        self.telemetry = Telemetry()
        self.activity = RecentActivity(self.telemetry, on_block)
        self.directory = directory
        self.store = Store(directory, self.telemetry)

    async def __aenter__(self):
        targets = resolve_targets(self.settings)
        self.outbox = Outbox(self.store, targets, lambda *_: True, self.telemetry)
        for delivery in self.outbox.tasks:
            delivery.cancel()
        new_pipeline = pipeline_maker(self.settings, Enricher(Defaults()), targets)
        self.processor = Processor(new_pipeline, self.outbox, self.activity, self.directory)
        await self.processor.restore(0)
        self.intake = Intake(self.settings.queue, self.processor, self.outbox, self.telemetry)
        self._running = asyncio.create_task(self.intake.run())
        return self

    async def __aexit__(self, *_):
        self._running.cancel()
        await asyncio.gather(self._running, return_exceptions=True)
        await self.outbox.close()

    async def send(self, lines, source="test", chunk_id="", connection=""):
        await self.intake.submit("forward", [chunk_of(lines, source, chunk_id)], 0, connection)

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.001)

    async def drain(self):
        """Empty the queue, and return what was in it."""
        output = Output()
        for signal in ("traces", "logs"):
            while rows := await self.store.oldest("default", signal, 2**20):
                for row in rows:
                    output.add(signal, row.batch.body)
                await self.store.remove("default", [row.id for row in rows])
        return output

    async def finish(self):
        """Release all that is held, and return what is then in the queue."""
        await self.processor.process([], 0, math.inf)
        return await self.drain()
