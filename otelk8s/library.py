"""The two functions that `import otelk8s` offers."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from otelk8s import config
from otelk8s.enrich.resources import Defaults, Enricher
from otelk8s.files.runs import read_runs
from otelk8s.files.sorting import TimeSorter
from otelk8s.model.output import Output
from otelk8s.model.records import Record
from otelk8s.model.settings import Join, Settings
from otelk8s.model.sources import Source
from otelk8s.pipeline import Pipeline

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter


def parse(
    log: str | bytes | Iterable[str] | Iterable[bytes], *, timezone: str = "UTC", year: int | None = None
) -> Iterator[Record]:
    """Read a log, in any form that `otelk8s convert` takes, as it is consumed.

    `log` is the whole text, an open file, lines of text, or chunks of bytes. A record that is a
    `Trace[N]` block has it in `record.block`. Raises ValueError for an unknown zone or a damaged archive.
    """
    settings = Settings(timezone=timezone, year=year, join=Join(enabled=False))
    pipeline = Pipeline(config.pipeline_options(settings, from_files=True), Enricher(Defaults()))
    pieces: Iterable[str | bytes] = [log] if isinstance(log, str | bytes) else log
    chunks = (
        piece if isinstance(piece, bytes) else (piece.removesuffix("\n") + "\n").encode(errors="replace")
        for piece in pieces
    )

    def outputs() -> Iterator[Output]:
        for run in read_runs(filter(None, chunks), Source(), settings.limits.line_length):
            yield pipeline.feed_file(run, time.time_ns())
        yield from pipeline.close()

    return (record for output in outputs() for record in output.in_order)


def export_spans(
    records: Iterable[Record], exporter: "SpanExporter", *, resource: Mapping[str, str] | None = None
) -> int:
    """Hand each block's spans to an opentelemetry-sdk exporter, and return how many there were.

    `resource` holds defaults, such as `k8s.cluster.name`. Raises RuntimeError if the exporter fails.
    """
    from opentelemetry.sdk.trace.export import SpanExportResult

    from otelk8s.otel.sdk import readable_span

    enricher = Enricher(Defaults(dict(resource or {}), "kube-apiserver", describe_the_input=True))
    pipeline = Pipeline(config.pipeline_options(Settings(), from_files=True), enricher, TimeSorter())
    count = 0
    for output in _traced(records, pipeline):
        spans = [readable_span(span) for span in pipeline.spans(output)]
        if spans and exporter.export(spans) is SpanExportResult.FAILURE:
            raise RuntimeError(f"the exporter failed, after {count} spans")
        count += len(spans)
    return count


def _traced(records: Iterable[Record], pipeline: Pipeline) -> Iterator[Output]:
    """Records that keep coming, as from a followed log, are joined and exported every few seconds."""
    flushed = time.monotonic()
    for record in records:
        pipeline.trace([record], Output())
        if pipeline.flush_is_due(time.monotonic() - flushed):
            yield from pipeline.flush()
            flushed = time.monotonic()
    yield from pipeline.flush()
