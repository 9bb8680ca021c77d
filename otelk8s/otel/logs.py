"""Records as encoded `LogRecord` fields of a `ScopeLogs`."""

from collections.abc import Iterable
from struct import Struct
from typing import Any

from otelk8s.model.memo import Memo
from otelk8s.model.records import SEVERITIES, Origin, Record
from otelk8s.model.sources import unpack_attributes
from otelk8s.otel import conventions, wire
from otelk8s.otel.wire import LENGTHS, field

_RECORD, _SEVERITY, _SEVERITY_TEXT, _BODY, _ATTRIBUTE = b"\x12", b"\x10", b"\x1a", b"\x2a", b"\x32"
_TIME, _TRACE_ID, _SPAN_ID = b"\x09", b"\x4a", b"\x52"

_time = Struct("<cQ").pack
_eight = Struct("<Q").pack
_HEADS = Memo[str, Memo[int, bytes]](lambda key: wire.text_heads(_ATTRIBUTE, key, 128), size=256)


def _severity(number: int, text: str) -> bytes:
    return (_SEVERITY + wire.varint(number) if number > 0 else b"") + (
        field(_SEVERITY_TEXT, text.encode()) if text else b""
    )


def _call_site(key: tuple[str, str]) -> bytes:
    severity, site = key
    return _severity(*SEVERITIES.get(severity, (0, ""))) + wire.attributes(
        _ATTRIBUTE, conventions.site_attributes(site)
    )


def _body_head(length: int) -> bytes:
    value_head = b"\x0a" + LENGTHS[length]
    return _BODY + LENGTHS[len(value_head) + length] + value_head


def _opening(key: tuple[str, str, int, int]) -> bytes:
    """All that stands before the body of a record with no pairs."""
    severity, site, body_length, tail_length = key
    head = _CALL_SITES[severity, site] + _BODY_HEADS[body_length]
    return _RECORD_HEADS[len(head) + body_length + tail_length + 8] + head


def _saying(key: tuple[str, str, str]) -> bytes:
    severity, site, message = key
    return _CALL_SITES[severity, site] + field(_BODY, wire.any_value(message))


_CALL_SITES = Memo(_call_site)
_SAYINGS = Memo(_saying, size=1024)
_BODY_HEADS = Memo(_body_head, size=4096)
_RECORD_HEADS = Memo[int, bytes](lambda length: _RECORD + LENGTHS[length], size=4096)
_OPENINGS = Memo(_opening, size=4096)
_SITE_KEYS = frozenset(conventions.site_attributes("file:1"))


def _shipped(packed: bytes) -> tuple[bytes, frozenset[str], bool]:
    """The shipper's attributes, the keys that a record's pairs must not repeat, and whether they name a call site."""
    attributes = unpack_attributes(packed)
    return wire.attributes(_ATTRIBUTE, attributes), _SITE_KEYS.union(attributes), not _SITE_KEYS.isdisjoint(attributes)


def encode_logs(records: Iterable[Record], stream: str, observed: int) -> list[bytes]:
    """One item for each record. All are of one source."""
    common = (_time(b"\x59", observed) if observed else b"") + (
        wire.attribute(_ATTRIBUTE, "log.iostream", stream) if stream else b""
    )
    out: list[bytes] = []
    join = b"".join
    origin, shipped_as, taken, names_a_site, overlaps = None, b"", _SITE_KEYS, False, False
    tail = common + _TIME  # all that follows a record's own fields, but for the value of its time
    for record in records:
        if record.origin is not origin:
            origin = record.origin
            if (packed := origin.attributes if origin else b"") != shipped_as:
                shipped_as, (shipped, taken, names_a_site) = packed, _shipped(packed)
                tail = shipped + common + _TIME
            overlaps = names_a_site or bool(origin and origin.trace_id)
        pairs = record.attributes
        if overlaps or (origin and not record.site) or (pairs and not taken.isdisjoint(pairs)):
            out.append(_merged(record, origin or Origin(), common))
            continue
        if pairs:  # then the message is the call site's own, and recurs
            parts = [_SAYINGS[record.severity, record.site, record.message], tail, _eight(record.time)]
            for key in pairs:
                if type(value := pairs[key]) is str:
                    data = value.encode()
                    parts.append(_HEADS[key][len(data)])
                    parts.append(data)
                else:
                    parts.append(wire.attribute(_ATTRIBUTE, key, value))
        elif record.block:
            body = record.message.encode()
            parts = [_CALL_SITES[record.severity, record.site], _BODY_HEADS[len(body)], body, tail, _eight(record.time)]
        else:
            body = record.message.encode()
            out.append(
                join((_OPENINGS[record.severity, record.site, len(body), len(tail)], body, tail, _eight(record.time)))
            )
            continue
        if block := record.block:
            parts += (b"\x4a\x10", block.trace_id, b"\x52\x08", block.span_id)
        encoded = join(parts)
        out.append(_RECORD_HEADS[len(encoded)] + encoded)
    return out


def _merged(record: Record, origin: Origin, common: bytes) -> bytes:
    """For a record of which the shipper has said something too. Its attributes are kept; klog's severity wins."""
    attributes: dict[str, Any] = (record.attributes or {}) | conventions.site_attributes(record.site)
    ids = record.block or origin
    passes_through = origin.body and not record.block and record.text.startswith(("{", "["))
    parts = [
        _time(_TIME, record.time),
        _severity(*SEVERITIES.get(record.severity, (origin.severity, origin.severity_text))),
        field(_BODY, wire.any_value(unpack_attributes(origin.body)["body"] if passes_through else record.message)),
        wire.attributes(_ATTRIBUTE, attributes | unpack_attributes(origin.attributes)),
        field(_TRACE_ID, ids.trace_id) if ids.trace_id else b"",
        field(_SPAN_ID, ids.span_id) if ids.span_id else b"",
        common,
    ]
    return field(_RECORD, b"".join(parts))
