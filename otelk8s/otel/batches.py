"""Spans and records as the bodies of OTLP export requests, with each source's resource written once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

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
from otelk8s.otel.wire import Tags, attributes, field, prefix

BATCH_BYTES = 1024 * 1024

# The messages around spans have the same field numbers as those around logs, so these tags serve both.
_REQUEST = Tags(ExportLogsServiceRequest)
_GROUP = Tags(ResourceLogs)
_RESOURCE = Tags(Resource)
_SCOPE = field(Tags(ScopeLogs).scope, InstrumentationScope(name=SCOPE).SerializeToString())


class Surroundings(NamedTuple):
    """The encoded fields that stand around a list of spans or logs."""

    resource: bytes  # those of a ResourceSpans or ResourceLogs
    scope: bytes  # those of a ScopeSpans or ScopeLogs


def log_batches(records: Mapping[Source, Sequence[Record]], observed: int) -> Iterator[Batch]:
    """`observed` is when the records arrived, or 0 for a file."""
    groups = []
    for source, own in records.items():
        shared = shared_fields(source, observed)
        groups.append((_SURROUNDINGS[source], [encode_log(record, shared) for record in own]))
    return batches_of("logs", groups)


def trace_batches(spans: Iterable[Span]) -> Iterator[Batch]:
    encoded = defaultdict(list)
    for span in spans:
        encoded[span.source].append(encode_span(span))
    return batches_of("traces", ((_SURROUNDINGS[source], own) for source, own in encoded.items()))


def batches_of(signal: Signal, groups: Iterable[tuple[Surroundings, list[bytes]]]) -> Iterator[Batch]:
    """Encoded spans or logs, in batches of about `BATCH_BYTES` at most."""
    parts: list[bytes] = []
    size = count = 0
    for around, all_items in groups:
        for items, length in _within_size(all_items):
            opening = around.resource + prefix(_GROUP.scope_logs, length, around.scope)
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


def _encode_surroundings(source: Source) -> Surroundings:
    return Surroundings(field(_GROUP.resource, attributes(_RESOURCE.attributes, resource_attributes(source))), _SCOPE)


_SURROUNDINGS = Memo(_encode_surroundings, size=8192, max_bytes=8 * 1024 * 1024)
