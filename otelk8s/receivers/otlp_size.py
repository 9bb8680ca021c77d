"""Counts what a large OTLP request holds before it is decoded, since two bytes on the wire can become a hundred."""

from typing import Any

from otelk8s.model.limits import MIB, NESTING, Limits, Refused
from otelk8s.receivers import otlp_schema as schema
from otelk8s.receivers.shipped import too_deep

# Wire types: https://protobuf.dev/programming-guides/encoding/#structure
_VARINT = 0
_FIXED_SIZES = {1: 8, 5: 4}
_PART_TAGS = b"\x0a\x12\x8a\x92"  # every resource, scope and record starts with one: field 1 or 2, padded or not
_HARMLESS_PARTS = 500_000
_FIELDS_A_VALUE = 2  # the value's own message, and the field that holds its content
_SMALLEST_FIELD = 2
_JSON_MARKS_A_RECORD = 12


def check_request(body: bytes, limits: Limits) -> None:
    """Walking a request costs as much as decoding it, so it is done only where it may have a great many parts."""
    if len(body) <= _HARMLESS_PARTS * _SMALLEST_FIELD:
        return
    most = 2 * limits.message_records  # leaves room for the fields of the resources and scopes
    parts_at_most = len(body) - len(body.translate(None, _PART_TAGS))
    if parts_at_most > _HARMLESS_PARTS and _count_fields(memoryview(body), schema.Request.DESCRIPTOR, most) > most:
        raise Refused.past("message_records", limits.message_records)


def check_values(encoded: bytes, descriptor: Any, limits: Limits) -> None:
    """For one record or resource."""
    most = limits.record_values * _FIELDS_A_VALUE
    if len(encoded) > most * _SMALLEST_FIELD and _count_fields(memoryview(encoded), descriptor, most) > most:
        raise Refused.past("record_values", limits.record_values)


def check_json_request(body: bytes, limits: Limits) -> None:
    """Every value follows a bracket or a comma. An object takes twice the memory of any other."""
    marks = 2 * body.count(b"{") + body.count(b"[") + body.count(b",")
    if marks > max(MIB, limits.message_records * _JSON_MARKS_A_RECORD):
        raise Refused.past("message_records", limits.message_records)


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    """The number, and the position after it: https://protobuf.dev/programming-guides/encoding/#varints"""
    value = shift = 0
    while position < len(data) and shift < 70:
        byte = data[position]
        value |= (byte & 0x7F) << shift
        position, shift = position + 1, shift + 7
        if byte < 0x80:
            break
    return value, position


def _count_fields(data: memoryview, descriptor: Any, most: int, depth: int = 0) -> int:
    """Those of a message and of the messages inside it, until past `most`. Damage is left for the decoder to name."""
    if depth > NESTING:
        raise too_deep()
    nested = {field.number: field.message_type for field in descriptor.fields if field.message_type}
    count = position = 0
    while position < len(data) and count <= most:
        count += 1
        tag, position = _varint(data, position)
        number, wire_type = divmod(tag, 8)
        if wire_type in _FIXED_SIZES:
            position += _FIXED_SIZES[wire_type]
            continue
        size, position = _varint(data, position)
        if wire_type != _VARINT:
            if size and number in nested:
                count += _count_fields(data[position : position + size], nested[number], most - count, depth + 1)
            position += size
    return count
