"""Reads the headers of packed values, to learn their sizes before any of them is unpacked.

https://github.com/msgpack/msgpack/blob/master/spec.md#formats
"""

import io
from collections.abc import Iterator
from itertools import islice

import msgpack

from otelk8s.model.limits import Limits, Refused

# A value's first byte names its type. For some types a length follows, and these give that length's size.
_BYTE_LENGTH_SIZES = {0xC4: 1, 0xC5: 2, 0xC6: 4, 0xD9: 1, 0xDA: 2, 0xDB: 4}  # bin and str
_EXT_LENGTH_SIZES = {0xC7: 1, 0xC8: 2, 0xC9: 4}
_ITEM_COUNT_SIZES = {0xDC: 2, 0xDD: 4, 0xDE: 2, 0xDF: 4}  # array and map
_LENGTH_SIZES = _BYTE_LENGTH_SIZES | _EXT_LENGTH_SIZES | _ITEM_COUNT_SIZES
# For the others the first byte gives the size of the rest: fixstr, then the floats, integers and fixext.
_FIXED_SIZES = {0xA0 + size: size for size in range(32)}
_FIXED_SIZES |= zip(range(0xCA, 0xD9), (4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 3, 5, 9, 17), strict=True)

ARRAYS = frozenset({*range(0x90, 0xA0), 0xDC, 0xDD})
MAPS = frozenset({*range(0x80, 0x90), 0xDE, 0xDF})
STRINGS = frozenset({*range(0xA0, 0xC0), *_BYTE_LENGTH_SIZES})

Packed = bytes | bytearray | memoryview


def new_unpacker(packed: Packed = b"") -> msgpack.Unpacker:
    if isinstance(packed, bytes) and packed:  # as a file it is read in pieces, where feeding would copy it whole
        return msgpack.Unpacker(io.BytesIO(packed), max_buffer_size=2**31 - 1, read_size=64 * 1024)
    unpacker = msgpack.Unpacker(max_buffer_size=2**31 - 1, read_size=4096)
    unpacker.feed(packed)
    return unpacker


def content_of(packed: memoryview) -> memoryview:
    """An array or a string without its header."""
    return packed[1 + _LENGTH_SIZES.get(packed[0], 0) :]


def array_length(packed: memoryview) -> int:
    size = _ITEM_COUNT_SIZES.get(packed[0])
    return int.from_bytes(packed[1 : 1 + size], "big") if size else packed[0] & 0x0F


def headers(packed: Packed, position: int = 0) -> Iterator[tuple[int, int]]:
    """For each value, nested ones too: the length that its header states, and where the next header is."""
    while position < len(packed):
        kind = packed[position]
        content = position + 1 + _LENGTH_SIZES.get(kind, 0)
        if content > len(packed):
            return
        length = int.from_bytes(packed[position + 1 : content], "big") if kind in _LENGTH_SIZES else 0
        position = content + _FIXED_SIZES.get(kind, 0)
        if kind in _BYTE_LENGTH_SIZES:
            position += length
        elif kind in _EXT_LENGTH_SIZES:
            position += 1 + length  # the extension's type comes first
        yield length, position


def check_values(packed: Packed, limits: Limits) -> None:
    """A value can be one byte as sent and a hundred once unpacked, so a large record's are counted first."""
    most = limits.record_values
    if len(packed) > most and any(islice(headers(packed), most, None)):
        raise Refused.past("record_values", most)
