"""A block as encoded `Span` fields of a `ScopeSpans`."""

from collections.abc import Hashable, Sequence
from itertools import chain
from struct import Struct
from typing import Any

from otelk8s.model.memo import Memo
from otelk8s.model.records import Block, Step, Trace, error_of
from otelk8s.model.timestamps import MILLISECOND
from otelk8s.otel import conventions, wire
from otelk8s.otel.ids import child_ids
from otelk8s.otel.span_fields import ATTRIBUTE, FIELDS, KIND, NAME, Column, field_columns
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
_under = Struct(f"<2s8s{len(_PRINTED_DURATION)}sd").pack  # a parent's id, and the printed duration
_EVENT_TAIL = Struct("<dcQ")  # the value of its duration, then its time
_event_tail = _EVENT_TAIL.pack


def _event_head(name: str, fields: bytes = b"") -> bytes:
    head = field(_EVENT_NAME, name.encode()) + fields + _STEP_DURATION
    return _EVENT + LENGTHS[len(head) + _EVENT_TAIL.size] + head


def _event_field(pair: tuple[str, str]) -> bytes:
    return wire.attribute(_EVENT_ATTRIBUTE, pair[0], conventions.field_value(*pair))


def _verdict(key: tuple[bool, str, str, bytes]) -> bytes:
    complete, cause, detail, shift = key
    attributes = {"klog.trace.complete": complete, "otelk8s.cause": cause}
    return wire.attributes(ATTRIBUTE, attributes | ({"otelk8s.cause.detail": detail} if detail else {})) + shift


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
        """One item for each span, a parent before its children. Blocks of one outline are encoded together."""
        groups: dict[Hashable, list[int]] = {}
        for place, block in enumerate(blocks):
            groups.setdefault(block.template or _outline(block.root), []).append(place)
        spans: list[Sequence[bytes]] = [()] * len(blocks)
        for places in groups.values():
            for place, own in zip(places, zip(*self._roots([blocks[at] for at in places]), strict=True), strict=True):
                spans[place] = own
        return list(chain.from_iterable(spans))

    def _roots(self, blocks: list[Block]) -> list[Column]:
        roots = [block.root for block in blocks]
        numbers = [wire.varint(block.number) for block in blocks]
        parts = [
            [_NUMBER_HEADS[len(number)] for number in numbers],
            numbers,
            [_VERDICTS[block.complete, block.cause, block.cause_detail, self._shift] for block in blocks],
            [
                _CAUSE_DURATION + double(block.cause_duration / MILLISECOND) if block.cause_duration else b""
                for block in blocks
            ],
            *field_columns(roots, is_root=True),
        ]
        return self._spans(roots, [block.trace_id for block in blocks], [block.span_id for block in blocks], parts)

    def _nested(self, traces: list[Trace], trace_ids: list[bytes], parents: list[bytes], position: int) -> list[Column]:
        parts = [
            [
                _under(_PARENT, parent, _PRINTED_DURATION, trace.printed_duration / MILLISECOND)
                for trace, parent in zip(traces, parents, strict=True)
            ],
            *field_columns(traces, is_root=False),
        ]
        return self._spans(traces, trace_ids, child_ids(parents, b"%d" % position), parts)

    def _spans(
        self, traces: list[Trace], trace_ids: list[bytes], ids: list[bytes], parts: list[Column]
    ) -> list[Column]:
        """A column of these traces' own spans, and one for each span below them."""
        parts.append(
            [
                _ids_and_times(b"\x0a\x10", trace_id, b"\x12\x08", span_id, b"\x39", trace.start, b"\x41", trace.end)
                for trace, trace_id, span_id in zip(traces, trace_ids, ids, strict=True)
            ]
        )
        below: list[Column] = []
        nested_before = steps_before = 0
        alike: list[Any]
        for alike in map(list, zip(*[trace.items for trace in traces], strict=True)):
            if type(alike[0]) is Trace:
                below += self._nested(alike, trace_ids, ids, nested_before)
                nested_before += 1
            elif self._steps_as_spans:
                own_ids = child_ids(ids, b"step %d" % steps_before)
                below.append(map(_step_span, alike, traces, trace_ids, ids, own_ids))
                steps_before += 1
            else:
                parts += _events(alike)
        if any("err" in step.fields or "error" in step.fields for step in traces[0].steps):
            parts.append([_failure(next(filter(None, map(error_of, trace.steps)), "")) for trace in traces])
        return [[_SPAN_HEADS[len(span)] + span for span in map(b"".join, zip(*parts, strict=True))], *below]


def _outline(item: Step | Trace) -> Hashable:
    """Names, keys and nesting."""
    return item.name, (*item.fields,), tuple(map(_outline, item.items)) if type(item) is Trace else None


def _events(steps: list[Step]) -> list[Column]:
    heads = map(_head_with_fields, steps) if steps[0].fields else [_EVENT_HEADS[steps[0].name]] * len(steps)
    return [heads, [_event_tail(step.duration / MILLISECOND, _EVENT_TIME, step.time) for step in steps]]


def _head_with_fields(step: Step) -> bytes:
    return _event_head(step.name, b"".join([_EVENT_FIELDS[pair] for pair in step.fields.items()]))


def _failure(error: str) -> bytes:
    if not error:
        return b""
    status = field(_STATUS, field(_STATUS_MESSAGE, error.encode()) + _STATUS_ERROR)
    return wire.attribute(ATTRIBUTE, "error.type", conventions.error_type(error)) + status


def _step_span(step: Step, parent: Trace, trace_id: bytes, parent_id: bytes, span_id: bytes) -> bytes:
    end = min(max(step.time, parent.start), parent.end)
    start = min(max(step.time - step.duration, parent.start), end)
    parts = [
        _ids_and_times(b"\x0a\x10", trace_id, b"\x12\x08", span_id, b"\x39", start, b"\x41", end),
        _PARENT + parent_id + field(NAME, step.name.encode()) + KIND + bytes([conventions.INTERNAL]),
        _STEP_SPAN_DURATION + double(step.duration / MILLISECOND),
        *[FIELDS[key, text, False] for key, text in step.fields.items()],
        _failure(error_of(step)),
    ]
    return field(_SPAN, b"".join(parts))
