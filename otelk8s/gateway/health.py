"""The state of the pipeline, as gauges and in words."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from otelk8s.analysis.processes import why_no_blocks
from otelk8s.gateway.activity import WINDOW_RECORDS, RecentActivity
from otelk8s.gateway.outbox import Outbox
from otelk8s.model.text import duration
from otelk8s.model.timestamps import SECOND
from otelk8s.store.dead_letters import DeadLetters

_SHOWN_SOURCES = 50


@dataclass
class Health:
    activity: RecentActivity
    outboxes: Sequence[Outbox]
    queue_limit: int
    dead_letters: DeadLetters | None
    held_lines: Callable[[], int] | None = None
    listening: dict[str, str] = field(default_factory=dict)
    silent_seconds: float = 900

    def gauges(self) -> dict[tuple[str, ...], float]:
        sums: Counter[tuple[str, ...]] = Counter()
        values: dict[tuple[str, ...], float] = {
            ("queue.limit",): self.queue_limit,
            ("dead_letters.size",): self.dead_letters.size if self.dead_letters else 0,
        }
        for outbox in self.outboxes:
            for lane in {*outbox.lanes, *+outbox.store.items}:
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

    def in_words(self) -> dict[str, Any]:
        telemetry, gauges = self.activity.telemetry, self.gauges()
        counts = telemetry.counts
        lanes = sorted(key[1:] for key in gauges if key[0] == "queue.items")
        exporters = [
            [
                *lane,
                f"{counts['exported', *lane]:,}",
                f"{gauges['queue.items', *lane]:,}",
                _span(gauges["queue.age", *lane]),
                f"{sum(count for key, count in counts.items() if key[:3] == ('dropped', *lane)):,}",
            ]
            for lane in lanes
        ]
        recent = list(self.activity.sources.values())[::-1][:_SHOWN_SOURCES]
        sources = [[seen.label, seen.source.version, _ago(seen.record), _ago(seen.block)] for seen in recent]
        queued = sum(gauges["queue.size", *lane] for lane in lanes)
        return {
            "problems": [
                *(f"{where}: {what}" for where, what in telemetry.current_problems().items()),
                *self._why_no_traces(),
            ],
            "figures": {
                "Records received": f"{telemetry.total('records.received'):,}",
                "Blocks": f"{counts['blocks', 'complete'] + counts['blocks', 'incomplete']:,}",
                "Incomplete blocks": f"{counts['blocks', 'incomplete']:,}",
                "Messages refused": f"{telemetry.total('refused'):,}",
                "Queue used": f"{queued / self.queue_limit:.1%}",
            },
            "tables": {
                "Exporters": (["Exporter", "Signal", "Exported", "Queued", "Oldest", "Not sent"], exporters),
                "Sources": (["Source", "Version", "Last record", "Last block"], sources),
            },
            "window": f"Below are the last {WINDOW_RECORDS:,} blocks and warnings at most. Reload for newer ones.",
        }

    def _why_no_traces(self) -> list[str]:
        telemetry, sources = self.activity.telemetry, self.activity.sources.values()
        if not telemetry.total("records.received"):
            listening = ", ".join(f"{name} on {address}" for name, address in self.listening.items() if name != "admin")
            refusals = sorted({key[2] for key in telemetry.counts if key[0] == "refused"})
            refused = (
                f" Some input was refused ({', '.join(refusals)}): the process's log names the sender."
                if refusals
                else ""
            )
            return [f"No records have arrived. Point a shipper at {listening or 'the Kafka topic'}.{refused}"]
        if not sources and telemetry.counts["records.ignored", "excluded"]:
            return ["Records arrive, and `include` matches none of their sources."]
        if any(seen.block for seen in sources):
            return []
        reasons = dict.fromkeys(why_no_blocks(seen.source, seen.verbosity) for seen in sources)
        general = (
            "None is from a kube-apiserver by name. From Kubernetes 1.31, blocks are printed only at --v=2 or higher."
        )
        return [
            f"Records arrive, and no Trace block yet. {reason}"
            for reason in list(filter(None, reasons))[:3] or [general]
        ]


def _span(seconds: float) -> str:
    return duration(int(seconds * SECOND)) if seconds else "-"


def _ago(moment: float) -> str:
    return f"{_span(max(time.time() - moment, 0.001))} ago" if moment else "never"
