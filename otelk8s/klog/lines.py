"""A line out of its wrappings, and what is kept of a source between chunks.

These types are saved in the state directory: a change to them is a new store format.
"""

from typing import Any, Literal

import msgspec

from otelk8s.klog.clock import Clock
from otelk8s.model.records import Origin
from otelk8s.model.sources import Source


class Parsed(msgspec.Struct, omit_defaults=True):
    """What a JSON or logfmt record says in place of a klog header."""

    severity: str = ""
    site: str = ""
    attributes: dict[str, Any] | None = None
    is_klog: bool = False


class Line(msgspec.Struct, omit_defaults=True, gc=False):
    text: str
    stamp: int = 0  # the wrapping's instant
    origin: Origin | None = None
    prefix: str = ""  # taken off to read the line, and put back if the line turns out not to be klog
    parsed: Parsed | None = None
    run: int = 0
    unknown: str = ""  # a prefix that no layer knows, and that is kept as an attribute


class Draft(msgspec.Struct, omit_defaults=True):
    """Lines that the next line may still continue.

    A `piece` is a line of a block. `unplaced` lines opened a chunk, and may continue a chunk that has not come.
    `closed` holds the place of a line that nothing continues.
    """

    kind: Literal["record", "piece", "unplaced", "closed"]
    lines: list[Line]
    prefix: str = ""  # an unknown one, which its further lines repeat
    number: int = 0
    time: int = 0
    inside: bool = False  # in an unfinished step or a `key=<` value
    wrapped: bool = False  # under a known prefix
    ends_its_chunk: bool = True
    size: int = 0
    stamp: int = 0
    since: float = 0


class Piece(msgspec.Struct, gc=False):
    """A line of a block, with any lines that continue it."""

    kind: Literal["head", "middle", "end", "text"]
    lines: list[Line]


class Fragment(msgspec.Struct, omit_defaults=True):
    """The pieces of one block that have come so far."""

    pieces: list[Piece]
    near: int  # the time of the record before it
    due: float = 0
    opened: float = 0
    head: int = -1  # positions in `pieces`
    end: int = -1
    doubled: bool = False  # its head came twice, as where two exports overlap


class SourceState(msgspec.Struct, omit_defaults=True):
    source: Source
    clock: Clock
    version: str = ""
    current: Draft | None = None
    loose: list[Draft] = []  # the ends of chunks, waiting for their neighbours
    fragments: dict[int, Fragment] = {}
    released: dict[int, int] = {}  # number to a checksum of the head, for blocks that went out
    partial: list[Line] = []  # of a line that the container runtime cut
    partial_since: float = 0
    run: int = 0

    @property
    def holds(self) -> bool:
        return bool(self.current or self.loose or self.fragments or self.partial)

    def held_lines(self) -> list[Line]:
        drafts = [*self.loose, self.current] if self.current else self.loose
        pieces = [piece for fragment in self.fragments.values() for piece in fragment.pieces]
        return [
            *(line for draft in drafts for line in draft.lines),
            *(line for p in pieces for line in p.lines),
            *self.partial,
        ]


class Tally(msgspec.Struct):
    """Lines given + split = records made + skipped + joined + repeated + lines held."""

    split: int = 0  # further lines found inside one given line
    joined: int = 0  # lines that became a part of another's record, and blank ones
    repeated: int = 0  # pieces that were already held
    skipped: int = 0  # INFO records left unread, where no logs are wanted
    marked: int = 0  # grows with each klog record or line of a block
    unparsed_blocks: int = 0
    late_pieces: int = 0
    past_limits: list[str] = []
