"""The last blocks, for the status page.

They are kept packed. As objects they take several times the memory, and scatter it so that all other work slows.
"""

from collections import deque

import msgspec

from otelk8s.model.records import Block, Record
from otelk8s.model.sources import Source

_LONGEST_KEPT = 16 * 1024
_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(list[tuple[int, str, Block]]).decode


class RecentBlocks:
    def __init__(self, size: int) -> None:
        self._size = size
        self._count = 0
        self._groups: deque[tuple[Source, int, bytes]] = deque()

    def add(self, source: Source, blocks: list[tuple[Record, Block]]) -> None:
        kept = [(record.time, record.text, block) for record, block in blocks if len(record.text) <= _LONGEST_KEPT]
        if kept := kept[-self._size :]:
            self._groups.append((source, len(kept), _pack(kept)))
            self._count += len(kept)
            while self._count - self._groups[0][1] >= self._size:
                self._count -= self._groups.popleft()[1]

    def records(self) -> list[tuple[Source, Record]]:
        return [
            (source, Record(source, time, "I", "", "", text, block=block))
            for source, _, packed in self._groups
            for time, text, block in _unpack(packed)
        ][-self._size :]
