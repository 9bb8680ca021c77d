"""Decompression that stops at a limit, so that a small message cannot fill the memory."""

import sys
import zlib
from typing import Any

from otelk8s.model.limits import Refused

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_MAGIC = {b"\x1f\x8b": "gzip", b"\x28\xb5": "zstd", b"\x78\x9c": "deflate"}
_STEP = 64 * 1024


def sniff(data: bytes) -> str:
    return _MAGIC.get(data[:2], "")


def decompress(data: bytes | memoryview, encoding: str, limit: int) -> bytes:
    """Senders may lay several members end to end."""
    if encoding not in _MAGIC.values():
        raise Refused("encoding", f"its compression is {encoding[:20]!r}: use gzip or zstd")
    view = memoryview(data)
    out: list[bytes] = []
    size = position = 0
    member: Any = None
    try:
        while position < len(view):
            member = member or (zstd.ZstdDecompressor() if encoding == "zstd" else zlib.decompressobj(wbits=47))
            piece = view[position : position + _STEP]
            out.append(member.decompress(piece, limit - size + 1))
            size += len(out[-1])
            if size > limit:
                raise Refused.past("decompressed_bytes", limit)
            position += len(piece) - len(member.unused_data)
            member = None if member.eof else member
    except (zlib.error, zstd.ZstdError) as error:
        raise Refused("malformed", f"its {encoding} data is damaged ({error})") from None
    if member:
        raise Refused("malformed", f"its {encoding} data ends early")
    return b"".join(out)
