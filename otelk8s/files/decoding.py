"""A file's bytes as text, whatever compressed or encoded them."""

import codecs
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain

_GZIP = b"\x1f\x8b"
_PIECE_SIZE = 256 * 1024
_SNIFFED = 4
_OTHER_ARCHIVES = {b"PK\x03\x04": "zip", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zX": "xz", b"BZh9": "bzip2"}


class Unreadable(ValueError):
    """Input that cannot be read to its end."""


def decode(chunks: Iterable[bytes]) -> Iterator[str]:
    """An empty chunk means that the input is idle, and comes out as empty text."""
    start, rest = _peek(iter(chunks))
    for _ in range(2):  # CloudWatch through Firehose can be compressed twice
        if start.startswith(_GZIP):
            start, rest = _peek(_gunzip(chain([start], rest)))
    if kind := _OTHER_ARCHIVES.get(start[:_SNIFFED]):
        raise Unreadable(f"it is a {kind} file: unpack it first, or pipe it in")
    decoder = codecs.getincrementaldecoder(_encoding(start))(errors="replace")
    for chunk in chain([start], rest):
        text = decoder.decode(chunk)
        if text or not chunk:
            yield text
    if text := decoder.decode(b"", final=True):
        yield text


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    start = b""
    for chunk in chunks:
        start += chunk
        if len(start) >= _SNIFFED:
            break
    return start, chunks


def _encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    zeros = "".join("x" if byte else "0" for byte in start[:_SNIFFED])
    return {"x0x0": "utf-16-le", "0x0x": "utf-16-be"}.get(zeros, "utf-8-sig")


def _gunzip(chunks: Iterable[bytes]) -> Iterator[bytes]:
    member = None
    try:
        for chunk in chunks:
            if not chunk:
                yield b""
            data = chunk
            while data := data if member else data.lstrip(b"\0"):
                member = member or zlib.decompressobj(wbits=31)
                if piece := member.decompress(data, _PIECE_SIZE):
                    yield piece
                data = member.unused_data if member.eof else member.unconsumed_tail
                member = None if member.eof else member
        if member and (piece := member.flush()):
            yield piece
    except zlib.error as error:
        raise Unreadable(f"its gzip data is damaged ({error})") from None
    if member and not member.eof:
        raise Unreadable("its gzip data ends early")
