"""A block as encoded `Span` fields of a `ScopeSpans`."""

from struct import Struct

from otelk8s.model.memo import Memo
from otelk8s.model.operations import is_etcd_call, is_request, is_webhook_call, span_name, url_of, verb_of
from otelk8s.model.records import Block, Step, Trace, error_of
from otelk8s.model.timestamps import MILLISECOND
from otelk8s.otel import conventions, wire
from otelk8s.otel.ids import child_id
from otelk8s.otel.wire import LENGTHS, double, field

_SPAN, _NAME, _ATTRIBUTE, _EVENT, _STATUS = b"\x12", b"\x2a", b"\x4a", b"\x5a", b"\x7a"
_EVENT_NAME, _EVENT_ATTRIBUTE = b"\x12", b"\x1a"
_STATUS_MESSAGE, _STATUS_ERROR = b"\x12", b"\x18\x02"

# Tags and lengths stand between the values: trace id, span id, start, end.
_ids_and_times = Struct("<2s16s2s8scQcQ").pack
_event_time = Struct("<cQ").pack
_HEADS = wire.text_heads(_ATTRIBUTE)
_UNIQUE_FIELDS = frozenset({"audit-id", "url", "key", "name", "UID"})
_MOST_KEPT = 4096
_LONGEST_KEPT = 1024


def _double_head(tag: bytes, key: str) -> bytes:
    return wire.attribute(tag, key, 0.0)[:-8]


_PRINTED_DURATION = _double_head(_ATTRIBUTE, "klog.trace.printed_duration_ms")
_CAUSE_DURATION = _double_head(_ATTRIBUTE, "otelk8s.cause.duration_ms")
_STEP_SPAN_DURATION = _double_head(_ATTRIBUTE, "klog.step.duration_ms")
_STEP_DURATION = _double_head(_EVENT_ATTRIBUTE, "klog.step.duration_ms")
_NUMBER_HEADS = {size: wire.attribute(_ATTRIBUTE, "klog.trace.id", 128 ** (size - 1))[:-size] for size in range(1, 10)}


class _Fields(dict[tuple[str, str], bytes]):
    """Encoded fields. Those that differ from one request to the next are not kept."""

    def __init__(self, *, of_requests: bool) -> None:
        self._of_requests = of_requests

    def __missing__(self, pair: tuple[str, str]) -> bytes:
        key, text = pair
        if key in _UNIQUE_FIELDS:
            data = text.encode()
            if key != "url" or not text:
                return _HEADS[key, len(data)] + data
            if "?" not in text:
                return _HEADS["url", len(data)] + data + _HEADS["url.path", len(data)] + data
        beside = conventions.request_attributes(key, text) if self._of_requests else {}
        encoded = wire.attributes(_ATTRIBUTE, {key: conventions.field_value(key, text)} | beside)
        if len(self) > _MOST_KEPT:
            self.clear()
        if len(encoded) < _LONGEST_KEPT:
            self[pair] = encoded
        return encoded


def _step_field(pair: tuple[str, str]) -> bytes:
    return wire.attribute(_EVENT_ATTRIBUTE, pair[0], conventions.field_value(*pair))


def _heading(trace: Trace, *, is_root: bool) -> bytes:
    """Name, kind, and the attributes that follow from the name and the verb."""
    attributes = conventions.name_attributes(trace.name) | conventions.method_attributes(verb_of(trace))
    if is_root:
        kind = conventions.SERVER if is_request(trace) else conventions.INTERNAL
    else:
        kind = conventions.CLIENT if is_etcd_call(trace.name) or is_webhook_call(trace.name) else conventions.INTERNAL
    if "url" not in trace.fields:
        attributes |= conventions.request_attributes("url", url_of(trace))
    return field(_NAME, span_name(trace).encode()) + b"\x30" + bytes([kind]) + wire.attributes(_ATTRIBUTE, attributes)


def _heading_by_key(key: tuple[str, str, str, bool, bool]) -> bytes:
    name, resource, verb, has_url, is_root = key
    fields = {"resource": resource, "verb": verb} | ({"url": "/"} if has_url else {})
    return _heading(Trace(name, 0, 0, 0, fields, []), is_root=is_root)


def _verdict(key: tuple[bool, str, str]) -> bytes:
    complete, cause, detail = key
    attributes = {"klog.trace.complete": complete, "otelk8s.cause": cause}
    return wire.attributes(_ATTRIBUTE, attributes | ({"otelk8s.cause.detail": detail} if detail else {}))


_FIELDS = _Fields(of_requests=False)
_REQUEST_FIELDS = _Fields(of_requests=True)
_STEP_FIELDS = Memo(_step_field)
_HEADINGS = Memo(_heading_by_key)
_VERDICTS = Memo(_verdict)
_STEP_HEADS = Memo[str, bytes](lambda name: field(_EVENT_NAME, name.encode()) + _STEP_DURATION)


class SpanEncoder:
    def __init__(self, *, steps_as_spans: bool, time_shift_ms: int | None) -> None:
        self._steps_as_spans = steps_as_spans
        self._shift = (
            b"" if time_shift_ms is None else wire.attribute(_ATTRIBUTE, "otelk8s.time_shift_ms", time_shift_ms)
        )

    def encode(self, block: Block, out: list[bytes]) -> None:
        """Append one item for each span."""
        number = wire.varint(block.number)
        own = [
            _NUMBER_HEADS[len(number)],
            number,
            _VERDICTS[block.complete, block.cause, block.cause_detail],
            self._shift,
        ]
        if block.cause_duration:
            own += (_CAUSE_DURATION, double(block.cause_duration / MILLISECOND))
        self._add(block.root, block.trace_id, block.span_id, own, out, is_root=True)

    def _add(
        self, trace: Trace, trace_id: bytes, span_id: bytes, parts: list[bytes], out: list[bytes], *, is_root: bool
    ) -> None:
        fields = trace.fields
        has_url = "url" in fields
        resource, verb = fields.get("resource"), fields.get("verb", "")
        if resource and (verb or not has_url):
            heading = _HEADINGS[trace.name, resource, verb, has_url, is_root]
        else:
            heading = _heading(trace, is_root=is_root)
        parts += (
            _ids_and_times(b"\x0a\x10", trace_id, b"\x12\x08", span_id, b"\x39", trace.start, b"\x41", trace.end),
            heading,
        )
        parts += map((_REQUEST_FIELDS if has_url else _FIELDS).__getitem__, fields.items())
        place = len(out)
        out.append(b"")
        error, nested, steps = "", 0, 0
        for item in trace.items:
            if isinstance(item, Trace):
                own = [b"\x22\x08", span_id, _PRINTED_DURATION, double(item.printed_duration / MILLISECOND)]
                self._add(item, trace_id, child_id(span_id, b"%d" % nested), own, out, is_root=False)
                nested += 1
                continue
            if item.fields:
                error = error or error_of(item)
            if self._steps_as_spans:
                out.append(_step_span(item, trace, trace_id, span_id, steps))
                steps += 1
                continue
            event = _event_time(b"\x09", item.time) + _STEP_HEADS[item.name] + double(item.duration / MILLISECOND)
            if item.fields:
                event += b"".join(map(_STEP_FIELDS.__getitem__, item.fields.items()))
            parts += (_EVENT, LENGTHS[len(event)], event)
        if error:
            parts.append(_failure(error))
        span = b"".join(parts)
        out[place] = _SPAN + LENGTHS[len(span)] + span


def _failure(error: str) -> bytes:
    status = field(_STATUS, field(_STATUS_MESSAGE, error.encode()) + _STATUS_ERROR)
    return wire.attribute(_ATTRIBUTE, "error.type", conventions.error_type(error)) + status


def _step_span(step: Step, parent: Trace, trace_id: bytes, parent_id: bytes, position: int) -> bytes:
    end = min(max(step.time, parent.start), parent.end)
    start = min(max(step.time - step.duration, parent.start), end)
    span_id = child_id(parent_id, b"step %d" % position)
    error = error_of(step)
    parts = [
        _ids_and_times(b"\x0a\x10", trace_id, b"\x12\x08", span_id, b"\x39", start, b"\x41", end),
        b"\x22\x08" + parent_id + field(_NAME, step.name.encode()) + b"\x30" + bytes([conventions.INTERNAL]),
        _STEP_SPAN_DURATION + double(step.duration / MILLISECOND),
        *map(_FIELDS.__getitem__, step.fields.items()),
        _failure(error) if error else b"",
    ]
    return field(_SPAN, b"".join(parts))
