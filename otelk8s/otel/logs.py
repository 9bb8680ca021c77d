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
_TRACE_ID, _SPAN_ID = b"\x4a", b"\x52"

_time = Struct("<cQ").pack
_HEADS = wire.text_heads(_ATTRIBUTE)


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


def _shipped(packed: bytes) -> tuple[bytes, frozenset[str]]:
    attributes = unpack_attributes(packed)
    return wire.attributes(_ATTRIBUTE, attributes), frozenset(attributes)


_CALL_SITES = Memo(_call_site)
_BODY_HEADS = Memo(_body_head, size=8192)
_RECORD_HEADS = Memo[int, bytes](lambda length: _RECORD + LENGTHS[length], size=8192)
_SITE_KEYS = frozenset(conventions.site_attributes("file:1"))


def encode_logs(records: Iterable[Record], stream: str, observed: int) -> list[bytes]:
    """One item for each record. All are of one source."""
    common = (_time(b"\x59", observed) if observed else b"") + (
        wire.attribute(_ATTRIBUTE, "log.iostream", stream) if stream else b""
    )
    out: list[bytes] = []
    append, join = out.append, b"".join
    shipped_as, shipped, shipped_keys = b"", b"", frozenset[str]()
    for record in records:
        origin, attributes = record.origin, record.attributes
        extra = b""
        if origin is not None:
            if origin.attributes != shipped_as:
                shipped_as, (shipped, shipped_keys) = origin.attributes, _shipped(origin.attributes)
            if (
                not record.site
                or origin.trace_id
                or not shipped_keys.isdisjoint(_SITE_KEYS)
                or (attributes and not shipped_keys.isdisjoint(attributes))
            ):
                out.append(_merged(record, origin, common))
                continue
            extra = shipped
        if attributes:
            if "code.file.path" in attributes or "code.line.number" in attributes:
                out.append(_merged(record, origin or Origin(), common))
                continue
            for key, value in attributes.items():
                if type(value) is str:
                    data = value.encode()
                    extra += _HEADS[key, len(data)] + data
                else:
                    extra += wire.attribute(_ATTRIBUTE, key, value)
        if record.block is not None:
            extra += b"\x4a\x10" + record.block.trace_id + b"\x52\x08" + record.block.span_id
        body = record.message.encode()
        site = _CALL_SITES[record.severity, record.site]
        encoded = join((_time(b"\x09", record.time), site, _BODY_HEADS[len(body)], body, extra, common))
        append(_RECORD_HEADS[len(encoded)] + encoded)
    return out


def _merged(record: Record, origin: Origin, common: bytes) -> bytes:
    """For a record of which the shipper has said something too. Its attributes are kept; klog's severity wins."""
    attributes: dict[str, Any] = (record.attributes or {}) | conventions.site_attributes(record.site)
    ids = record.block or origin
    passes_through = origin.body and not record.block and record.text.startswith(("{", "["))
    parts = [
        _time(b"\x09", record.time),
        _severity(*SEVERITIES.get(record.severity, (origin.severity, origin.severity_text))),
        field(_BODY, wire.any_value(unpack_attributes(origin.body)["body"] if passes_through else record.message)),
        wire.attributes(_ATTRIBUTE, attributes | unpack_attributes(origin.attributes)),
        field(_TRACE_ID, ids.trace_id) if ids.trace_id else b"",
        field(_SPAN_ID, ids.span_id) if ids.span_id else b"",
        common,
    ]
    return field(_RECORD, b"".join(parts))
