"""klog, analysis, enrichment and OTLP in a row. It does no I/O, so every command and the library share it."""

from collections.abc import Collection
from itertools import groupby
from operator import attrgetter

import msgspec

from otelk8s.analysis.cause import find_cause
from otelk8s.analysis.ends import correct_ends
from otelk8s.enrich.resources import Enricher
from otelk8s.model.batches import Batch
from otelk8s.model.records import Record, Step
from otelk8s.model.sources import Source
from otelk8s.model.timestamps import MILLISECOND
from otelk8s.otel.ids import assign_ids
from otelk8s.otel.requests import log_batches, span_batches
from otelk8s.otel.spans import SpanEncoder

Groups = dict[Source, list[Record]]


class Shaping(msgspec.Struct, frozen=True):
    """How records become OTLP."""

    steps_as_spans: bool = False
    trace_id_from_audit_id: bool = True
    shorten_block_logs: bool = False
    time_shift_ms: int | None = None


class Pipeline:
    """What follows the assembler."""

    def __init__(self, enricher: Enricher, shaping: Shaping) -> None:
        self._enricher = enricher
        self._shaping = shaping
        self._salt = "" if shaping.time_shift_ms is None else f"|{shaping.time_shift_ms}"
        self._spans = SpanEncoder(steps_as_spans=shaping.steps_as_spans, time_shift_ms=shaping.time_shift_ms)

    def finish(self, records: list[Record]) -> Groups:
        return self.group(self.analyse(records))

    def analyse(self, records: list[Record]) -> list[Record]:
        """Give blocks their real ends, cause and ids, in place."""
        shaping = self._shaping
        blocks = [record.block for record in records if record.block]
        for block in blocks:
            correct_ends(block.root)
            find_cause(block)
        assign_ids(blocks, from_audit_id=shaping.trace_id_from_audit_id, salt=self._salt)
        if shaping.shorten_block_logs:
            for record in (each for each in records if each.block):
                record.message, record.text = record.message.partition("\n")[0], record.text.partition("\n")[0]
        if shaping.time_shift_ms:
            for record in records:
                _shift(record, shaping.time_shift_ms * MILLISECOND)
        return records

    def group(self, records: list[Record]) -> Groups:
        """By enriched source."""
        sources = [record.source for record in records]
        if sources and sources.count(sources[0]) == len(sources):
            return {self._enricher.enrich(sources[0]): records}
        groups: Groups = {}
        for source, group in groupby(records, attrgetter("source")):
            groups.setdefault(self._enricher.enrich(source), []).extend(group)
        return groups

    def encode(self, groups: Groups, signals: Collection[str], observed: int = 0) -> list[Batch]:
        batches = list(span_batches(groups, self._spans)) if "traces" in signals else []
        if "logs" in signals:
            batches += log_batches(groups, observed)
        return batches


def _shift(record: Record, shift: int) -> None:
    record.time = record.time and max(0, record.time + shift)
    for trace in record.block.root.walk() if record.block else ():
        trace.start, trace.end = max(0, trace.start + shift), max(0, trace.end + shift)
        for item in trace.items:
            if isinstance(item, Step):
                item.time = max(0, item.time + shift)
