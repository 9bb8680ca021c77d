"""A Forward entry that is kept to be sent back: `[time, record]`, packed as it came."""

from typing import Any

import msgpack
from msgspec.structs import replace

from otelk8s.model.records import Origin


def unpack_entry(entry: bytes) -> tuple[Any, dict[Any, Any]]:
    """The time, which may come with metadata, and the record. Text that is not UTF-8 survives `pack_entry`."""
    time, fields = msgpack.unpackb(entry, unicode_errors="surrogateescape", strict_map_key=False)
    return time, fields


def pack_entry(time: Any, fields: dict[Any, Any]) -> bytes:
    """An integer past 64 bits, which JSON allows and msgpack does not, becomes text."""
    packed: bytes = msgpack.packb([time, fields], default=str, unicode_errors="surrogateescape", buf_size=4096)
    return packed


def line_key_of(fields: dict[Any, Any], line_keys: tuple[str, ...]) -> str | None:
    return next((key for key in line_keys if isinstance(fields.get(key), str | bytes)), None)


def without_line(origin: Origin | None, line_keys: tuple[str, ...]) -> Origin | None:
    """The origin for the further lines of a record that is split, so that each does not hold the text of all."""
    if not (origin and origin.entry):
        return origin
    time, fields = unpack_entry(origin.entry)
    key = line_key_of(fields, line_keys)
    return replace(origin, entry=pack_entry(time, fields | {key: ""})) if key else origin
