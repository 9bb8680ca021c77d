"""Files and standard input as chunks of bytes."""

import os
import select
import sys
from collections.abc import Iterator
from typing import BinaryIO

from otelk8s.files.decoding import CHUNK_SIZE

STDIN = "-"

_IDLE_SECONDS = 0.25


def open_input(name: str) -> BinaryIO:
    return open(sys.stdin.fileno() if name == STDIN else name, "rb", buffering=0, closefd=name != STDIN)


def read_chunks(file: BinaryIO) -> Iterator[bytes]:
    """An empty chunk says that a pipe is idle."""
    while True:
        if not select.select([file], [], [], _IDLE_SECONDS)[0]:
            yield b""
        elif chunk := os.read(file.fileno(), CHUNK_SIZE):
            yield chunk
        else:
            return
