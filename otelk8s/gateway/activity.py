"""What the stream has shown: bounded figures for the metrics, and a recent window for the status page."""

import re
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from otelk8s.analysis.findings import Activity, Findings
from otelk8s.evidence import WANTED_INFO
from otelk8s.evidence.failures import failed_webhook
from otelk8s.gateway.recent import RecentBlocks
from otelk8s.model.memo import Memo
from otelk8s.model.operations import is_request, resource_of, verb_of
from otelk8s.model.output import Output
from otelk8s.model.records import SEVERITIES, Block, Record
from otelk8s.model.sources import Source
from otelk8s.model.telemetry import Telemetry
from otelk8s.model.text import printable
from otelk8s.model.timestamps import SECOND

BOUNDS = (0.5, 0.75, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0)
WINDOW_RECORDS = 1000  # of blocks, and as many of warnings
MOST_SOURCES = 1000
OTHER = "other"

_MOST_SERIES = 1000
_MOST_WEBHOOKS = 200
_LONGEST_KEPT = 8192
_SEVERITIES = {letter: name.lower() for letter, (_, name) in SEVERITIES.items()}
_LABEL = re.compile(r"[\w.:/-]{0,128}", re.ASCII)


def _label(text: str) -> str:
    return text if _LABEL.fullmatch(text) else OTHER


def _shortened(record: Record) -> Record:
    if len(record.text) <= _LONGEST_KEPT:
        return record
    return Record(record.source, record.time, record.severity, record.site, record.message[:600], record.text[:600])


@dataclass
class Durations:
    counts: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS) + 1))
    total: float = 0
    # By bucket: the seconds, the trace id, the span id and the instant.
    exemplars: dict[int, tuple[float, bytes, bytes, int]] = field(default_factory=dict)


@dataclass
class Seen:
    """When a source was last heard from, by this process's clock."""

    source: Source
    label: str
    first_instant: int
    last_instant: int = 0
    record: float = 0
    block: float = 0
    verbosity: int | None = None


class RecentActivity:
    def __init__(self, telemetry: Telemetry, on_block: Callable[[Source, Record, Block], None] | None = None) -> None:
        self.telemetry = telemetry
        self.durations: dict[tuple[str, ...], Durations] = {}  # by cluster, verb, resource and cause
        self.sources: dict[str, Seen] = {}  # the longest silent first
        self._on_block = on_block
        self._blocks = RecentBlocks(WINDOW_RECORDS)
        self._notable: deque[tuple[Source, Record]] = deque(maxlen=WINDOW_RECORDS)
        self._webhooks: set[tuple[str, str]] = set()
        self._series = Memo(self._find_series)

    def saw(self, output: Output) -> None:
        now = time.time()
        for source, records in output.records.items():
            key = source.key
            seen = self.sources.pop(key, None) or Seen(source, printable(source.label, 200), records[0].time)
            self.sources[key] = seen
            seen.source, seen.record, seen.last_instant = source, now, max(seen.last_instant, records[-1].time)
            unusual = [
                each for each in records if each.severity != "I" or each.block or each.message.startswith(WANTED_INFO)
            ]
            self.telemetry.counts["records", "info"] += len(records) - len(unusual)
            if unusual:
                self._saw_unusual(seen, unusual)
        while len(self.sources) > MOST_SOURCES:
            del self.sources[next(iter(self.sources))]

    def _saw_unusual(self, seen: Seen, records: list[Record]) -> None:
        counts, letters = self.telemetry.counts, [record.severity for record in records]
        for letter in set(letters):
            counts["records", _SEVERITIES.get(letter, "none")] += letters.count(letter)
        if blocks := [(record, record.block) for record in records if record.block]:
            seen.block = seen.record
            self._saw_blocks(seen.source, blocks)
        for record in records:
            if not record.block and record.severity in ("I", "W", "E", "F"):
                self._saw_telling(seen, record)
                self._notable.append((seen.source, _shortened(record)))

    def _saw_blocks(self, source: Source, blocks: list[tuple[Record, Block]]) -> None:
        complete = sum([block.complete for _, block in blocks])
        self.telemetry.counts["blocks", "complete"] += complete
        self.telemetry.counts["blocks", "incomplete"] += len(blocks) - complete
        self._blocks.add(source, blocks)
        for _, block in blocks:
            root = block.root
            verb = root.fields.get("verb")
            if verb or is_request(root):
                resource = root.fields.get("resource") or resource_of(root)
                durations = self._series[source.cluster, verb or verb_of(root), resource, block.cause]
                seconds = (root.end - root.start) / SECOND
                bucket = bisect_left(BOUNDS, seconds)
                durations.counts[bucket] += 1
                durations.total += seconds
                durations.exemplars[bucket] = seconds, block.trace_id, block.span_id, root.end
        if self._on_block:
            for record, block in blocks:
                self._on_block(source, record, block)

    def _find_series(self, values: tuple[str, str, str, str]) -> Durations:
        labels = tuple(map(_label, values))
        if labels not in self.durations and len(self.durations) >= _MOST_SERIES:
            labels = OTHER, OTHER, OTHER, labels[-1]
        return self.durations.setdefault(labels, Durations())

    def _saw_telling(self, seen: Seen, record: Record) -> None:
        message = record.message
        if message.startswith("FLAG: --v=") and (digits := message[10:].strip('"')).isascii() and digits.isdigit():
            seen.verbosity = int(digits[:3])
        if webhook := failed_webhook(record):
            labels = _label(seen.source.cluster), _label(webhook)
            if len(self._webhooks) < _MOST_WEBHOOKS:
                self._webhooks.add(labels)
            self.telemetry.counts["webhook.failures", *(labels if labels in self._webhooks else (OTHER, OTHER))] += 1

    def findings(self) -> Findings:
        findings = Findings()
        for key, seen in self.sources.items():
            findings.sources[key] = Activity(
                seen.source, seen.first_instant, seen.first_instant, verbosity=seen.verbosity
            )
        blocks = self._blocks.records()
        for source, record in sorted([*blocks, *self._notable], key=lambda pair: pair[1].time):
            findings.add(source, [record])
        for key, seen in self.sources.items():
            findings.sources[key].last, findings.sources[key].is_klog = seen.last_instant, True
        if len(blocks) == WINDOW_RECORDS:
            findings.since = min(request.start for request in findings.requests)
        return findings
