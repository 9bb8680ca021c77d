"""Every bound on input, in one place."""

from typing import Annotated

import msgspec
from msgspec import Meta

MIB = 1024 * 1024
NESTING = 100  # levels of msgpack or JSON


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    message_bytes: Annotated[
        int, Meta(gt=0, description="The largest Forward message or OTLP request, as it is sent")
    ] = 16 * MIB
    decompressed_bytes: Annotated[int, Meta(gt=0, description="The largest message once it is decompressed")] = 32 * MIB
    message_records: Annotated[int, Meta(gt=0, description="The most records in one message")] = 100_000
    record_values: Annotated[
        int, Meta(gt=0, description="The most keys and values in one record, nested ones included")
    ] = 200_000
    in_flight_bytes: Annotated[
        int,
        Meta(
            gt=0,
            description="The most bytes of messages being received at once. "
            "The same limit applies separately to decoded messages that wait to be stored",
        ),
    ] = 16 * MIB
    connections: Annotated[
        int, Meta(gt=0, description="The most connections to one port. Past it, an idle one is closed")
    ] = 4096
    idle_seconds: Annotated[
        float, Meta(gt=0, description="How long a connection may stay open without completing a message")
    ] = 300
    line_length: Annotated[
        int, Meta(ge=256, description="The most characters in a line. A longer line becomes several logs")
    ] = 2 * MIB
    record_lines: Annotated[int, Meta(gt=1, description="The most lines in one block or multi-line record")] = 10_000
    block_depth: Annotated[
        int, Meta(gt=0, le=200, description="The deepest nesting in a block. A deeper block makes a log and no spans")
    ] = 64
    open_blocks: Annotated[
        int, Meta(gt=0, description="The most unfinished blocks of one source. Past it, the oldest is exported")
    ] = 1024
    held_bytes: Annotated[
        int, Meta(gt=0, description="The most bytes of unfinished records and blocks, over all sources")
    ] = 16 * MIB
    sources: Annotated[
        int, Meta(gt=0, description="The most sources to remember. Past it, the one silent for longest is forgotten")
    ] = 10_000


class Refused(Exception):
    """Input that will never be taken. `reason` is a limit's key or another short, fixed word."""

    def __init__(self, reason: str, advice: str) -> None:
        super().__init__(advice)
        self.reason = reason

    @classmethod
    def past(cls, limit: str, size: float) -> "Refused":
        return cls(limit, f"it is past limits.{limit} ({size})")


class Busy(Exception):
    """Input that cannot be stored now, and should be sent again."""
