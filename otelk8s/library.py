"""The two functions that `import otelk8s` offers."""

import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import TYPE_CHECKING

from otelk8s import config
from otelk8s.enrich.resources import Defaults, Enricher
from otelk8s.klog.assembler import Assembler, Reading
from otelk8s.klog.clock import Calendar
from otelk8s.klog.files import FileReader
from otelk8s.model.records import Record
from otelk8s.model.sources import Source
from otelk8s.pipeline import Pipeline, Shaping

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter

_BLOCKS_PER_EXPORT = 200


def parse(
    log: str | bytes | Iterable[str] | Iterable[bytes], *, timezone: str = "UTC", year: int | None = None
) -> Iterator[Record]:
    """Read a log, in any form that `otelk8s convert` takes, as it is consumed.

    `log` is the whole text, an open file, lines of text, or chunks of bytes. A record that is a
    `Trace[N]` block has it in `record.block`. Raises ValueError for an unknown zone or a damaged archive.
    """
    reading = Reading(Calendar(config.zone_of(timezone), year), ordered=True)
    assembler = Assembler(reading)
    pipeline = Pipeline(Enricher(Defaults()), Shaping())
    pieces: Iterable[str | bytes] = [log] if isinstance(log, str | bytes) else log
    chunks = (
        piece if isinstance(piece, bytes) else (piece.removesuffix("\n") + "\n").encode(errors="replace")
        for piece in pieces
    )
    reader = FileReader(assembler, reading.limits.line_length, time.time_ns)

    def batches() -> Iterator[list[Record]]:
        yield from reader.read(filter(None, chunks), Source())
        yield assembler.close()

    return map(_without_template, chain.from_iterable(map(pipeline.analyse, batches())))


def _without_template(record: Record) -> Record:
    """A template depends on what this process has read, and a caller may compare, change or store the block."""
    if record.block:
        record.block.template = 0
    return record


def export_spans(
    records: Iterable[Record], exporter: "SpanExporter", *, resource: Mapping[str, str] | None = None
) -> int:
    """Hand each block's spans to an opentelemetry-sdk exporter, and return how many there were.

    `resource` holds defaults, such as `k8s.cluster.name`. Raises RuntimeError if the exporter fails.
    """
    from opentelemetry.sdk.trace.export import SpanExportResult

    from otelk8s.otel.sdk import readable_spans

    pipeline = Pipeline(Enricher(Defaults(dict(resource or {}), "kube-apiserver", describe_the_input=True)), Shaping())
    blocks = (record for record in records if record.block)
    count = 0
    while some := list(islice(blocks, _BLOCKS_PER_EXPORT)):
        spans = [span for batch in pipeline.encode(pipeline.group(some), ["traces"]) for span in readable_spans(batch)]
        if exporter.export(spans) is SpanExportResult.FAILURE:
            raise RuntimeError(f"the exporter failed, after {count} spans")
        count += len(spans)
    return count
