"""Counts a large request's records before it is decoded, since two bytes on the wire can become a hundred."""

from otelk8s.model.limits import MIB, Refused

_OBJECTS_A_RECORD = 20
_FIXED_SIZES = {1: 8, 5: 4}


def check_records(body: bytes, most: int, *, is_json: bool = False) -> None:
    if is_json:
        too_many = body.count(b"{") > most * _OBJECTS_A_RECORD or body.count(b'"body"') > most
    else:
        too_many = len(body) > min(MIB, 2 * most) and _count_fields(body, 0, len(body), 3, most) > most
    if too_many:
        raise Refused.past("message_records", most)


def _varint(body: bytes, position: int) -> tuple[int, int]:
    """The number and the position after it: https://protobuf.dev/programming-guides/encoding/#varints"""
    value = 0
    for shift, byte in enumerate(body[position : position + 10]):
        value |= (byte & 0x7F) << 7 * shift
        if byte < 0x80:
            return value, position + shift + 1
    return 0, len(body)


def _count_fields(body: bytes, position: int, end: int, depth: int, most: int) -> int:
    """Of the request, its resources and their scopes, until past `most`. Damage is left for the decoder to name."""
    count, end = 0, min(end, len(body))
    while position < end and count <= most:
        count += 1
        tag, position = _varint(body, position)
        size, start = (_FIXED_SIZES[tag & 7], position) if tag & 7 in _FIXED_SIZES else _varint(body, position)
        position = start + (size if tag & 7 else 0)
        if (depth, tag) in ((3, 0x0A), (2, 0x12)):
            count += _count_fields(body, start, position, depth - 1, most - count)
    return count
