"""The parts of a running process that its metrics and its status page read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from otelk8s.gateway.activity import RecentActivity
from otelk8s.gateway.outbox import Outbox
from otelk8s.store.dead_letters import DeadLetters


@dataclass
class Health:
    """What has arrived, what is queued, and where the process listens."""

    activity: RecentActivity
    outboxes: Sequence[Outbox]
    queue_limit: int
    dead_letters: DeadLetters | None
    silent_seconds: float
    listening: dict[str, str] = field(default_factory=dict)  # each listener's address, by its name

    def gauges(self) -> dict[tuple[str, ...], float]:
        sums: Counter[tuple[str, ...]] = Counter()
        values: dict[tuple[str, ...], float] = {
            ("queue.limit",): self.queue_limit,
            ("dead_letters.size",): self.dead_letters.size if self.dead_letters else 0,
        }
        for outbox in self.outboxes:
            for lane in {*outbox.lanes, *+outbox.store.items}:  # items can wait for an exporter that is gone
                sums["queue.items", *lane] += outbox.store.items[lane]
                sums["queue.size", *lane] += outbox.store.bytes[lane]
                values["queue.age", *lane] = max(values.get(("queue.age", *lane), 0), outbox.store.age(lane))
        for seen in self.activity.sources.values():
            for name, moment in (
                ("source.last_record.timestamp", seen.record),
                ("source.last_block.timestamp", seen.block),
            ):
                values[name, seen.label] = max(values.get((name, seen.label), 0), moment)
        return values | sums
