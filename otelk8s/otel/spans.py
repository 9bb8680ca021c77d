"""A block as encoded `Span` fields of a `ScopeSpans`."""

from struct import Struct

from otelk8s.model.memo import Memo
from otelk8s.model.records import Block, Step, Trace, error_of
from otelk8s.model.timestamps import MILLISECOND
from otelk8s.otel import conventions, wire
from otelk8s.otel.ids import child_id
from otelk8s.otel.span_fields import ATTRIBUTE, FIELDS, KIND, NAME, add_fields
from otelk8s.otel.wire import LENGTHS, double, field

_SPAN, _PARENT, _EVENT, _STATUS = b"\x12", b"\x22\x08", b"\x5a", b"\x7a"
_EVENT_TIME, _EVENT_NAME, _EVENT_ATTRIBUTE = b"\x09", b"\x12", b"\x1a"
_STATUS_MESSAGE, _STATUS_ERROR = b"\x12", b"\x18\x02"


def _double_head(tag: bytes, key: str) -> bytes:
    return wire.attribute(tag, key, 0.0)[:-8]


_PRINTED_DURATION = _double_head(ATTRIBUTE, "klog.trace.printed_duration_ms")
_CAUSE_DURATION = _double_head(ATTRIBUTE, "otelk8s.cause.duration_ms")
_STEP_SPAN_DURATION = _double_head(ATTRIBUTE, "klog.step.duration_ms")
_STEP_DURATION = _double_head(_EVENT_ATTRIBUTE, "klog.step.duration_ms")
_NUMBER_HEADS = {size: wire.attribute(ATTRIBUTE, "klog.trace.id", 128 ** (size - 1))[:-size] for size in range(1, 10)}

# Tags and lengths stand between the values: trace id, span id, start, end.
_ids_and_times = Struct("<2s16s2s8scQcQ").pack
_EVENT_TAIL = Struct("<dcQ")  # the value of its duration, then its time
_event_tail = _EVENT_TAIL.pack


def _event_head(name: str, fields: bytes = b"") -> bytes:
    head = field(_EVENT_NAME, name.encode()) + fields + _STEP_DURATION
    return _EVENT + LENGTHS[len(head) + _EVENT_TAIL.size] + head


def _event_field(pair: tuple[str, str]) -> bytes:
    return wire.attribute(_EVENT_ATTRIBUTE, pair[0], conventions.field_value(*pair))


def _verdict(key: tuple[bool, str, str]) -> bytes:
    complete, cause, detail = key
    attributes = {"klog.trace.complete": complete, "otelk8s.cause": cause}
    return wire.attributes(ATTRIBUTE, attributes | ({"otelk8s.cause.detail": detail} if detail else {}))


_EVENT_HEADS = Memo[str, bytes](_event_head)
_EVENT_FIELDS = Memo(_event_field)
_VERDICTS = Memo(_verdict)
_SPAN_HEADS = Memo[int, bytes](lambda length: _SPAN + LENGTHS[length], size=4096)


class SpanEncoder:
    def __init__(self, *, steps_as_spans: bool, time_shift_ms: int | None) -> None:
        self._steps_as_spans = steps_as_spans
        self._shift = (
            b"" if time_shift_ms is None else wire.attribute(ATTRIBUTE, "otelk8s.time_shift_ms", time_shift_ms)
        )

    def encode(self, blocks: list[Block]) -> list[bytes]:
        """One item for each span, a parent before its children."""
        out: list[bytes] = []
        for block in blocks:
            number = wire.varint(block.number)
            verdict = _VERDICTS[block.complete, block.cause, block.cause_detail]
            own = [_NUMBER_HEADS[len(number)], number, verdict, self._shift]
            if block.cause_duration:
                own += (_CAUSE_DURATION, double(block.cause_duration / MILLISECOND))
            add_fields(block.root, True, own)
            self._add(block.root, block.trace_id, block.span_id, own, out)
        return out

    def _add(self, trace: Trace, trace_id: bytes, span_id: bytes, parts: list[bytes], out: list[bytes]) -> None:
        parts.append(
            _ids_and_times(b"\x0a\x10", trace_id, b"\x12\x08", span_id, b"\x39", trace.start, b"\x41", trace.end)
        )
        place = len(out)
        out.append(b"")
        error, nested, steps = "", 0, 0
        for item in trace.items:
            if type(item) is Trace:
                own = [_PARENT, span_id, _PRINTED_DURATION, double(item.printed_duration / MILLISECOND)]
                add_fields(item, False, own)
                self._add(item, trace_id, child_id(span_id, b"%d" % nested), own, out)
                nested += 1
                continue
            if item.fields:
                error = error or error_of(item)
            if self._steps_as_spans:
                out.append(_step_span(item, trace, trace_id, span_id, steps))
                steps += 1
            else:
                head = _head_with_fields(item) if item.fields else _EVENT_HEADS[item.name]
                parts += (head, _event_tail(item.duration / MILLISECOND, _EVENT_TIME, item.time))
        if error:
            parts.append(_failure(error))
        span = b"".join(parts)
        out[place] = _SPAN_HEADS[len(span)] + span


def _head_with_fields(step: Step) -> bytes:
    return _event_head(step.name, b"".join([_EVENT_FIELDS[pair] for pair in step.fields.items()]))


def _failure(error: str) -> bytes:
    status = field(_STATUS, field(_STATUS_MESSAGE, error.encode()) + _STATUS_ERROR)
    return wire.attribute(ATTRIBUTE, "error.type", conventions.error_type(error)) + status


def _step_span(step: Step, parent: Trace, trace_id: bytes, parent_id: bytes, position: int) -> bytes:
    end = min(max(step.time, parent.start), parent.end)
    start = min(max(step.time - step.duration, parent.start), end)
    span_id = child_id(parent_id, b"step %d" % position)
    error = error_of(step)
    parts = [
        _ids_and_times(b"\x0a\x10", trace_id, b"\x12\x08", span_id, b"\x39", start, b"\x41", end),
        _PARENT + parent_id + field(NAME, step.name.encode()) + KIND + bytes([conventions.INTERNAL]),
        _STEP_SPAN_DURATION + double(step.duration / MILLISECOND),
        *[FIELDS[key, text, False] for key, text in step.fields.items()],
        _failure(error) if error else b"",
    ]
    return field(_SPAN, b"".join(parts))
