"""A span as OTLP bytes."""

from opentelemetry.proto.trace.v1 import trace_pb2

from otelk8s.model.spans import Event, Link, Span, SpanKind
from otelk8s.otel.wire import Tags, attributes, field, fixed64, varint

_SCOPE_SPANS = Tags(trace_pb2.ScopeSpans)
_SPAN = Tags(trace_pb2.Span)
_EVENT = Tags(trace_pb2.Span.Event)
_LINK = Tags(trace_pb2.Span.Link)
_STATUS = Tags(trace_pb2.Status)
_KINDS = {kind: _SPAN.kind + varint(kind) for kind in SpanKind}


def encode_span(span: Span) -> bytes:
    """One item of `ScopeSpans.spans`."""
    parts = [
        field(_SPAN.trace_id, span.trace_id),
        field(_SPAN.span_id, span.span_id),
        field(_SPAN.parent_span_id, span.parent_id),
        field(_SPAN.name, span.name.encode()),
        _KINDS[span.kind],
        _SPAN.start_time_unix_nano,
        fixed64(span.start),
        _SPAN.end_time_unix_nano,
        fixed64(span.end),
        attributes(_SPAN.attributes, span.attributes),
    ]
    for event in span.events:
        parts.append(_event(event))
    for link in span.links:
        parts.append(_link(link))
    parts.append(field(_SPAN.status, _status(span.error)))
    return field(_SCOPE_SPANS.spans, b"".join(parts))


def _event(event: Event) -> bytes:
    time = _EVENT.time_unix_nano + fixed64(event.time)
    name = field(_EVENT.name, event.name.encode())
    return field(_SPAN.events, time + name + attributes(_EVENT.attributes, event.attributes))


def _link(link: Link) -> bytes:
    return field(_SPAN.links, field(_LINK.trace_id, link.trace_id) + field(_LINK.span_id, link.span_id))


def _status(error: str | None) -> bytes:
    if error is None:
        return b""
    return field(_STATUS.message, error.encode()) + _STATUS.code + varint(trace_pb2.Status.STATUS_CODE_ERROR)
