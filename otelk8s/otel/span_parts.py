"""The parts of an encoded span. Fields may stand in any order, so a span is its parts laid end to end."""

from struct import Struct

from otelk8s.model.memo import Memo
from otelk8s.model.operations import is_etcd_call, is_request, is_webhook_call, span_name, url_of, verb_of
from otelk8s.model.records import Block, Step, Trace, error_of
from otelk8s.model.timestamps import MILLISECOND
from otelk8s.otel import conventions, wire
from otelk8s.otel.wire import LENGTHS, double, field

_SPAN, _PARENT, _NAME, _KIND, ATTRIBUTE = b"\x12", b"\x22\x08", b"\x2a", b"\x30", b"\x4a"
_EVENT, EVENT_TIME, _EVENT_NAME, _EVENT_ATTRIBUTE = b"\x5a", b"\x09", b"\x12", b"\x1a"
_STATUS, _STATUS_MESSAGE, _STATUS_ERROR = b"\x7a", b"\x12", b"\x18\x02"


def _double_head(tag: bytes, key: str) -> bytes:
    return wire.attribute(tag, key, 0.0)[:-8]


_PRINTED_DURATION = _double_head(ATTRIBUTE, "klog.trace.printed_duration_ms")
_CAUSE_DURATION = _double_head(ATTRIBUTE, "otelk8s.cause.duration_ms")
_STEP_SPAN_DURATION = _double_head(ATTRIBUTE, "klog.step.duration_ms")
_STEP_DURATION = _double_head(_EVENT_ATTRIBUTE, "klog.step.duration_ms")
_NUMBER_HEADS = {size: wire.attribute(ATTRIBUTE, "klog.trace.id", 128 ** (size - 1))[:-size] for size in range(1, 10)}

# Tags and lengths stand between the values: trace id, span id, start, end.
_ids_and_times = Struct("<2s16s2s8scQcQ").pack
_under = Struct(f"<2s8s{len(_PRINTED_DURATION)}sd").pack  # a parent's id, and the printed duration
_EVENT_TAIL = Struct("<dcQ")  # the value of its duration, then its time
event_tail = _EVENT_TAIL.pack


def _field(key: tuple[str, str, bool]) -> bytes:
    name, text, of_request = key
    beside = conventions.request_attributes(name, text) if of_request else {}
    return wire.attributes(ATTRIBUTE, {name: conventions.field_value(name, text)} | beside)


def _verdict(key: tuple[bool, str, str]) -> bytes:
    complete, cause, detail = key
    attributes = {"klog.trace.complete": complete, "otelk8s.cause": cause}
    return wire.attributes(ATTRIBUTE, attributes | ({"otelk8s.cause.detail": detail} if detail else {}))


def _heading(trace: Trace, is_root: bool) -> bytes:
    attributes = conventions.name_attributes(trace.name) | conventions.method_attributes(verb_of(trace))
    if is_root:
        kind = conventions.SERVER if is_request(trace) else conventions.INTERNAL
    else:
        kind = conventions.CLIENT if is_etcd_call(trace.name) or is_webhook_call(trace.name) else conventions.INTERNAL
    if "url" not in trace.fields:
        attributes |= conventions.request_attributes("url", url_of(trace))
    return field(_NAME, span_name(trace).encode()) + _KIND + bytes([kind]) + wire.attributes(ATTRIBUTE, attributes)


def _heading_by_key(key: tuple[str, bool, bool, str, str, str]) -> bytes:
    name, is_root, has_url, resource, verb, method = key
    fields = {"resource": resource, "verb": verb, "method": method} | ({"url": "/"} if has_url else {})
    return _heading(Trace(name, 0, 0, 0, fields, []), is_root)


def _event_head(name: str, fields: bytes = b"") -> bytes:
    head = field(_EVENT_NAME, name.encode()) + fields + _STEP_DURATION
    return _EVENT + LENGTHS[len(head) + _EVENT_TAIL.size] + head


def _event_field(pair: tuple[str, str]) -> bytes:
    return wire.attribute(_EVENT_ATTRIBUTE, pair[0], conventions.field_value(*pair))


# These fields differ from one request to the next, so only what stands before their text is kept, by its length.
UNIQUE_HEADS = {key: wire.text_heads(ATTRIBUTE, key, 512) for key in ("audit-id", "url", "key", "name", "UID")}
FIELDS = Memo(_field, size=4096)  # by key, text, and whether they are an HTTP request's
SPAN_HEADS = Memo[int, bytes](lambda length: _SPAN + LENGTHS[length], size=4096)
_PATH_HEADS = wire.text_heads(ATTRIBUTE, "url.path", 512)
_VERDICTS = Memo(_verdict)
_HEADINGS = Memo(_heading_by_key)
_EVENT_HEADS = Memo[str, bytes](_event_head)
_EVENT_FIELDS = Memo(_event_field)


def placing(trace: Trace, trace_id: bytes, span_id: bytes) -> bytes:
    return _ids_and_times(b"\x0a\x10", trace_id, b"\x12\x08", span_id, b"\x39", trace.start, b"\x41", trace.end)


def of_root(block: Block, shift: bytes) -> bytes:
    number, verdict = wire.varint(block.number), _VERDICTS[block.complete, block.cause, block.cause_detail]
    explained = _CAUSE_DURATION + double(block.cause_duration / MILLISECOND) if block.cause_duration else b""
    return b"".join((_NUMBER_HEADS[len(number)], number, verdict, shift, explained))


def of_nested(trace: Trace, parent_id: bytes) -> bytes:
    return _under(_PARENT, parent_id, _PRINTED_DURATION, trace.printed_duration / MILLISECOND)


def heading(trace: Trace, is_root: bool) -> bytes:
    """Name, kind, and the attributes that follow from the name and the verb."""
    fields = trace.fields
    url, resource = fields.get("url"), fields.get("resource", "")
    if url is not None and not (url and resource):
        return _heading(trace, is_root)
    return _HEADINGS[trace.name, is_root, bool(url), resource, fields.get("verb", ""), fields.get("method", "")]


def path(url: str) -> bytes:
    data = (url.partition("?")[0] if "?" in url else url).encode()
    return _PATH_HEADS[len(data)] + data if url else b""


def event_head(step: Step) -> bytes:
    """All of an event but its `event_tail`."""
    if step.fields:
        return _event_head(step.name, b"".join([_EVENT_FIELDS[pair] for pair in step.fields.items()]))
    return _EVENT_HEADS[step.name]


def failure(error: str) -> bytes:
    if not error:
        return b""
    status = field(_STATUS, field(_STATUS_MESSAGE, error.encode()) + _STATUS_ERROR)
    return wire.attribute(ATTRIBUTE, "error.type", conventions.error_type(error)) + status


def step_span(step: Step, parent: Trace, trace_id: bytes, parent_id: bytes, span_id: bytes) -> bytes:
    end = min(max(step.time, parent.start), parent.end)
    start = min(max(step.time - step.duration, parent.start), end)
    parts = [
        _ids_and_times(b"\x0a\x10", trace_id, b"\x12\x08", span_id, b"\x39", start, b"\x41", end),
        _PARENT + parent_id + field(_NAME, step.name.encode()) + _KIND + bytes([conventions.INTERNAL]),
        _STEP_SPAN_DURATION + double(step.duration / MILLISECOND),
        *[FIELDS[key, text, False] for key, text in step.fields.items()],
        failure(error_of(step)),
    ]
    return field(_SPAN, b"".join(parts))
