"""Spans and records as the bodies of OTLP export requests, with each source's resource written once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.logs.v1.logs_pb2 import ResourceLogs, ScopeLogs
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from otelk8s.model.batches import Batch, Signal
from otelk8s.model.memo import Memo
from otelk8s.model.records import SCOPE, Record
from otelk8s.model.sources import Source, resource_attributes
from otelk8s.model.spans import Span
from otelk8s.otel.logs import encode_log, shared_fields
from otelk8s.otel.spans import encode_span
from otelk8s.otel.wire import attributes, field, prefix, tags_of

BATCH_BYTES = 1024 * 1024

# The messages around spans have the same field numbers as those around logs, so these tags serve both.
_REQUEST = tags_of(ExportLogsServiceRequest)
_GROUP = tags_of(ResourceLogs)
_RESOURCE = tags_of(Resource)
_SCOPE = field(tags_of(ScopeLogs).scope, InstrumentationScope(name=SCOPE).SerializeToString())


def log_batches(records: Mapping[Source, Sequence[Record]], observed: int) -> Iterator[Batch]:
    """`observed` is when the records arrived, or 0 for a file."""
    encoded = {}
    for source, own in records.items():
        shared = shared_fields(source, observed)
        encoded[source] = [encode_log(record, shared) for record in own]
    return _batches("logs", encoded)


def trace_batches(spans: Iterable[Span]) -> Iterator[Batch]:
    encoded = defaultdict(list)
    for span in spans:
        encoded[span.source].append(encode_span(span))
    return _batches("traces", encoded)


def _batches(signal: Signal, encoded: Mapping[Source, list[bytes]]) -> Iterator[Batch]:
    parts: list[bytes] = []
    size = count = 0
    for source, all_items in encoded.items():
        for items, length in _within_size(all_items):
            opening = _RESOURCES[source] + prefix(_GROUP.scope_logs, length, _SCOPE)
            opening = prefix(_REQUEST.resource_logs, length, opening)
            if parts and size + len(opening) + length > BATCH_BYTES:
                yield Batch(signal, count, b"".join(parts))
                parts, size, count = [], 0, 0
            parts += (opening, *items)
            size += len(opening) + length
            count += len(items)
    if parts:
        yield Batch(signal, count, b"".join(parts))


def _within_size(items: list[bytes]) -> Iterator[tuple[list[bytes], int]]:
    """The items in lists that each fit a batch, with each list's length in bytes."""
    length = sum(map(len, items))
    if len(items) > 1 and length > BATCH_BYTES:
        yield from _within_size(items[: len(items) // 2])
        yield from _within_size(items[len(items) // 2 :])
    elif items:
        yield items, length


def _resource(source: Source) -> bytes:
    return field(_GROUP.resource, attributes(_RESOURCE.attributes, resource_attributes(source)))


_RESOURCES = Memo(_resource)
