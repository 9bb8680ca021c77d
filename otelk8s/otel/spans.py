"""Blocks as encoded `Span` fields of a `ScopeSpans`."""

from otelk8s.model.records import Block, Trace, error_of
from otelk8s.model.timestamps import MILLISECOND
from otelk8s.otel import span_parts as parts
from otelk8s.otel import wire
from otelk8s.otel.ids import child_id
from otelk8s.otel.span_parts import FIELDS, UNIQUE_HEADS


class SpanEncoder:
    def __init__(self, *, steps_as_spans: bool, time_shift_ms: int | None) -> None:
        self._steps_as_spans = steps_as_spans
        self._shift = (
            b"" if time_shift_ms is None else wire.attribute(parts.ATTRIBUTE, "otelk8s.time_shift_ms", time_shift_ms)
        )

    def encode(self, blocks: list[Block]) -> list[bytes]:
        """One item for each span, a parent before its children."""
        return [
            span
            for block in blocks
            for span in self._spans(block.root, True, block.trace_id, block.span_id, parts.of_root(block, self._shift))
        ]

    def _spans(self, trace: Trace, is_root: bool, trace_id: bytes, span_id: bytes, opening: bytes) -> list[bytes]:
        own = [opening, parts.placing(trace, trace_id, span_id), parts.heading(trace, is_root)]
        _add_fields(trace.fields, own)
        spans, error, nested, steps = [b""], "", 0, 0
        for item in trace.items:
            if type(item) is Trace:
                below = child_id(span_id, b"%d" % nested)
                spans += self._spans(item, False, trace_id, below, parts.of_nested(item, span_id))
                nested += 1
                continue
            if item.fields:
                error = error or error_of(item)
            if self._steps_as_spans:
                spans.append(parts.step_span(item, trace, trace_id, span_id, child_id(span_id, b"step %d" % steps)))
                steps += 1
            else:
                own.append(parts.event_head(item))
                own.append(parts.event_tail(item.duration / MILLISECOND, parts.EVENT_TIME, item.time))
        if error:
            own.append(parts.failure(error))
        span = b"".join(own)
        spans[0] = parts.SPAN_HEADS[len(span)] + span
        return spans


def _add_fields(fields: dict[str, str], own: list[bytes]) -> None:
    has_url = "url" in fields
    for key, text in fields.items():
        if key in UNIQUE_HEADS:
            data = text.encode()
            own += UNIQUE_HEADS[key][len(data)], data
        else:
            own.append(FIELDS[key, text, has_url])
    if has_url:
        own.append(parts.path(fields["url"]))
