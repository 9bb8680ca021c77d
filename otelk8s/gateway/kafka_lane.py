"""With Kafka the broker is the queue: an offset is committed only once all before it has been exported."""

import time

from otelk8s.enrich.resources import Enricher
from otelk8s.gateway.activity import RecentActivity
from otelk8s.gateway.intake import count_received
from otelk8s.gateway.offsets import SafeOffset
from otelk8s.gateway.outbox import Outbox
from otelk8s.gateway.processor import Processor
from otelk8s.model.limits import MIB
from otelk8s.model.receivers import KafkaReceiver
from otelk8s.model.settings import Settings
from otelk8s.receivers.kafka import GroupMember, Partition
from otelk8s.receivers.kafka_messages import Message, read_messages

_COMMIT_SECONDS = 1.0
_MOST_QUEUED = 8 * MIB
_LONGEST_TICK = 0.25
_PATIENCE = 2.0  # pausing drops what is fetched, so a short wait comes first


class KafkaLane:
    """Each partition has its own pipeline, so that what it holds can be discarded when it is revoked."""

    def __init__(
        self, settings: Settings, kafka: KafkaReceiver, enricher: Enricher, outbox: Outbox, activity: RecentActivity
    ) -> None:
        self.outbox = outbox
        self._settings = settings
        self._enricher = enricher
        self._activity = activity
        self._member = GroupMember(kafka, activity.telemetry)
        self._partitions: dict[Partition, tuple[Processor, SafeOffset]] = {}
        self._committed: dict[Partition, int] = {}
        self._now = 0.0

    @property
    def processors(self) -> list[Processor]:
        return [processor for processor, _ in self._partitions.values()]

    async def run(self) -> None:
        committed_at = time.monotonic()
        while True:
            paused = False
            if self.outbox.store.size > _MOST_QUEUED or time.monotonic() - committed_at > _COMMIT_SECONDS:
                paused = not await self._drained()
                if not paused:
                    await self._commit()
                    committed_at = time.monotonic()
            began = time.monotonic()
            messages, revoked = await self._member.poll(paused=paused)
            for partition in revoked:
                self._partitions.pop(partition, None)
                self._committed.pop(partition, None)
            for partition, each in messages.items():
                self._take(partition, each)
            if not paused:
                self._expire(min(time.monotonic() - began, _LONGEST_TICK))

    async def _drained(self) -> bool:
        deadline = time.monotonic() + _PATIENCE
        while self.outbox.waiting and time.monotonic() < deadline:
            await self.outbox.progress(_PATIENCE)
        return not self.outbox.waiting

    def _take(self, partition: Partition, messages: list[Message]) -> None:
        if partition not in self._partitions:
            processor = Processor(self._settings, self._enricher, self.outbox, self._activity, saves_state=False)
            self._partitions[partition] = processor, SafeOffset()
        processor, offset = self._partitions[partition]
        chunk = read_messages(messages, self._settings.receivers.line_keys)
        offset.made(processor.take([chunk], self._now))
        offset.next = messages[-1][0] + 1
        count_received(self._activity.telemetry, "kafka", chunk)

    def _expire(self, elapsed: float) -> None:
        self._now += elapsed
        for processor, offset in self._partitions.values():
            offset.made(processor.expire(self._now))

    async def _commit(self) -> None:
        safe = {
            partition: offset.before(processor.held.held_origins())
            for partition, (processor, offset) in self._partitions.items()
        }
        moved = {partition: offset for partition, offset in safe.items() if offset != self._committed.get(partition)}
        if moved and await self._member.commit(moved):
            self._committed |= moved

    async def close(self) -> None:
        if not self.outbox.waiting:
            await self._commit()
        await self._member.close()
