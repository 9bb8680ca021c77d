"""A span as opentelemetry-sdk's own type, for the library's callers and their exporters."""

from collections.abc import Iterable, Iterator
from typing import Any

from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanKind, Status, StatusCode

from otelk8s.model.batches import Batch
from otelk8s.model.records import SCOPE
from otelk8s.model.sources import resource_attributes
from otelk8s.model.spans import Span


def readable_span(span: Span) -> ReadableSpan:
    return ReadableSpan(
        name=span.name,
        context=_context(span.trace_id, span.span_id),
        parent=_context(span.trace_id, span.parent_id) if span.parent_id else None,
        resource=Resource(resource_attributes(span.source)),
        attributes=span.attributes,
        events=[Event(event.name, event.attributes, event.time) for event in span.events],
        links=[trace.Link(_context(link.trace_id, link.span_id)) for link in span.links],
        kind=trace.SpanKind[span.kind.name],
        status=trace.Status() if span.error is None else trace.Status(trace.StatusCode.ERROR, span.error),
        start_time=span.start,
        end_time=span.end,
        instrumentation_scope=InstrumentationScope(SCOPE),
    )


def _context(trace_id: bytes, span_id: bytes) -> trace.SpanContext:
    sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    return trace.SpanContext(int.from_bytes(trace_id), int.from_bytes(span_id), is_remote=False, trace_flags=sampled)


def readable_spans(batch: Batch) -> Iterator[ReadableSpan]:
    for group in ExportTraceServiceRequest.FromString(batch.body).resource_spans:
        resource = Resource(_attributes(group.resource.attributes))
        for span in group.scope_spans[0].spans:
            yield ReadableSpan(
                span.name,
                _context(span.trace_id, span.span_id),
                _context(span.trace_id, span.parent_span_id) if span.parent_span_id else None,
                resource,
                _attributes(span.attributes),
                [Event(event.name, _attributes(event.attributes), event.time_unix_nano) for event in span.events],
                kind=SpanKind(span.kind - 1),
                status=Status(StatusCode.ERROR, span.status.message) if span.status.code else Status(),
                start_time=span.start_time_unix_nano,
                end_time=span.end_time_unix_nano,
                instrumentation_scope=InstrumentationScope(SCOPE),
            )


def _attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return getattr(value, kind) if kind else None
