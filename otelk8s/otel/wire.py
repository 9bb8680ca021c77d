"""The protobuf wire format, as far as OTLP needs it.

Most of a record repeats, and bytes that are made once and then joined cost a fraction of building messages.
Tests hold the result equal to what opentelemetry-proto and the SDK's encoder make.
"""

import json
from collections.abc import Mapping
from functools import partial
from struct import Struct
from typing import Any

from otelk8s.model.memo import Memo

_DEEPEST_VALUE = 16  # backends stop at 100 levels of messages, and a level of a map is three
_INT64 = range(-(2**63), 2**63)

double = Struct("<d").pack


def varint(number: int) -> bytes:
    if 1 << 28 <= number < 1 << 35:  # as most block numbers are: each sum moves the upper bits one place up
        spread = number + (number & -(1 << 7)) + 2 * (number & -(1 << 14)) + 4 * (number & -(1 << 21))
        return (spread + 8 * (number & -(1 << 28)) + 0x80808080).to_bytes(5, "little")
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)
    return bytes(out)


LENGTHS = Memo(varint, size=8192)


def field(tag: bytes, payload: bytes) -> bytes:
    return tag + LENGTHS[len(payload)] + payload


def any_value(value: Any, depth: int = 0) -> bytes:
    if isinstance(value, str):
        return field(b"\x0a", value.encode())
    if isinstance(value, bool):
        return b"\x10\x01" if value else b"\x10\x00"
    if isinstance(value, int) and value in _INT64:
        return b"\x18" + varint(value % 2**64)
    if isinstance(value, float):
        return b"\x21" + double(value)
    if isinstance(value, bytes):
        return field(b"\x3a", value)
    if value is None:
        return b""
    if isinstance(value, list | tuple | dict) and depth >= _DEEPEST_VALUE:
        return any_value(json.dumps(value, default=str, skipkeys=True))
    if isinstance(value, list | tuple):
        return field(b"\x2a", b"".join([field(b"\x0a", any_value(item, depth + 1)) for item in value]))
    if isinstance(value, dict):
        return field(b"\x32", attributes(b"\x0a", value, depth + 1))
    return any_value(str(value))


def attribute(tag: bytes, key: str, value: Any, depth: int = 0) -> bytes:
    return field(tag, field(b"\x0a", key.encode()) + field(b"\x12", any_value(value, depth)))


def attributes(tag: bytes, values: Mapping[Any, Any], depth: int = 0) -> bytes:
    return b"".join([attribute(tag, str(key), value, depth) for key, value in values.items()])


def text_head(tag: bytes, key: str, length: int) -> bytes:
    """All that stands before a string attribute's bytes."""
    value = b"\x0a" + LENGTHS[length]
    pair = field(b"\x0a", key.encode()) + b"\x12" + LENGTHS[len(value) + length] + value
    return tag + LENGTHS[len(pair) + length] + pair


def text_heads(tag: bytes, key: str, size: int) -> Memo[int, bytes]:
    """One key's `text_head`, by length."""
    return Memo(partial(text_head, tag, key), size)
