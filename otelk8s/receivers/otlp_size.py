"""Counts a large request's records before it is decoded, since two bytes on the wire can become a hundred."""

from collections.abc import Iterator
from itertools import islice

from otelk8s.model.limits import MIB, Refused

_OBJECTS_A_RECORD = 20
_FIXED_SIZES = {1: 8, 5: 4}


def check_records(body: bytes, most: int, *, is_json: bool = False) -> None:
    if is_json:
        too_many = body.count(b"{") > most * _OBJECTS_A_RECORD or body.count(b'"body"') > most
    else:
        too_many = len(body) > min(MIB, 2 * most) and any(islice(_fields(body, 0, len(body), 3), most, None))
    if too_many:
        raise Refused.past("message_records", most)


def _varint(body: bytes, position: int) -> tuple[int, int]:
    value = 0
    for shift, byte in enumerate(body[position : position + 10]):
        value |= (byte & 0x7F) << 7 * shift
        if byte < 0x80:
            return value, position + shift + 1
    return 0, len(body)


def _fields(body: bytes, position: int, end: int, depth: int) -> Iterator[bool]:
    """Once for each field of the request, its resources and their scopes. Damage is left for the decoder to name."""
    while position < min(end, len(body)):
        tag, position = _varint(body, position)
        size, start = (_FIXED_SIZES[tag & 7], position) if tag & 7 in _FIXED_SIZES else _varint(body, position)
        position = start + (size if tag & 7 else 0)
        yield True
        if (depth, tag) in ((3, 0x0A), (2, 0x12)):
            yield from _fields(body, start, position, depth - 1)
