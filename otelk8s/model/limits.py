"""Every bound on input, in one place."""

from typing import Annotated

import msgspec
from msgspec import Meta

MIB = 1024 * 1024
NESTING = 100  # levels of msgpack or JSON


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    message_bytes: Annotated[int, Meta(gt=0, description="One Forward message or OTLP request, as sent")] = 16 * MIB
    decompressed_bytes: Annotated[int, Meta(gt=0, description="The same, once decompressed")] = 32 * MIB
    message_records: Annotated[int, Meta(gt=0, description="Records in one message")] = 100_000
    record_values: Annotated[int, Meta(gt=0, description="Keys and values in one record, nested ones too")] = 200_000
    in_flight_bytes: Annotated[int, Meta(gt=0, description="Messages being read, and again those decoded")] = 16 * MIB
    connections: Annotated[int, Meta(gt=0, description="To one port; past it, an idle one is closed")] = 4096
    idle_seconds: Annotated[float, Meta(gt=0, description="A connection that completes no message is closed")] = 300
    line_length: Annotated[int, Meta(ge=256, description="Characters; a longer line becomes several logs")] = 2 * MIB
    record_lines: Annotated[int, Meta(gt=1, description="Lines in one block or multi-line record")] = 10_000
    block_depth: Annotated[int, Meta(gt=0, le=200, description="Nested traces; a deeper block stays a log")] = 64
    open_blocks: Annotated[int, Meta(gt=0, description="Unfinished blocks of one source; the oldest goes out")] = 1024
    held_bytes: Annotated[int, Meta(gt=0, description="Unfinished records and blocks, over all sources")] = 16 * MIB
    sources: Annotated[int, Meta(gt=0, description="Sources remembered; the longest silent is let go")] = 10_000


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
