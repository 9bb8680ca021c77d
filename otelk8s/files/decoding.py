"""A file's bytes as text, whatever compressed or encoded them. An empty chunk means that a pipe is idle."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

CHUNK_SIZE = 256 * 1024

_MAGIC_LENGTH = 4
_GZIP = b"\x1f\x8b"
_OTHER_ARCHIVES = {b"PK\x03\x04": "zip", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zX": "xz", b"BZh9": "bzip2"}


class Unreadable(ValueError):
    """Input that cannot be read to its end."""


def decode(chunks: Iterable[bytes]) -> Iterator[str]:
    """The text is UTF-8, unless it starts with the byte order mark of UTF-16, as PowerShell's output does."""
    start, chunks = _peek(chunks)
    for _ in range(2):  # CloudWatch through Firehose can be compressed twice
        if start.startswith(_GZIP):
            start, chunks = _peek(_gunzip(chunks))
    if kind := _OTHER_ARCHIVES.get(start[:_MAGIC_LENGTH]):
        raise Unreadable(f"it is a {kind} file: unpack it first, or pipe it in")
    encoding = "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
    for chunk in chunks:
        text = decoder.decode(chunk)
        if text or not chunk:
            yield text
    if text := decoder.decode(b"", final=True):
        yield text


def _peek(chunks: Iterable[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first few bytes, and all the chunks again."""
    start, rest = b"", iter(chunks)
    while len(start) < _MAGIC_LENGTH and (chunk := next(rest, None)) is not None:
        start += chunk
    return start, chain([start], rest)


class _ChunkFile(io.RawIOBase):
    """Chunks as the file object that a decompressor reads from."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._chunk = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        if size := self._chunk.readinto(target):
            return size
        self._chunk = io.BytesIO(next(self._chunks, b""))
        return self._chunk.readinto(target)


def _gunzip(chunks: Iterable[bytes]) -> Iterator[bytes]:
    try:
        with gzip.open(io.BufferedReader(_ChunkFile(chunks))) as file:
            while chunk := file.read1(CHUNK_SIZE):
                yield chunk
    except EOFError:
        raise Unreadable("its gzip data ends early") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise Unreadable(f"its gzip data is damaged ({error})") from None
