"""A Forward message's entries as runs of lines.

The fast path decodes only the line, and reads the metadata that every record repeats once.
A property test holds it equal to the plain path, which takes whatever the fast one cannot.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any
from zlib import crc32

import msgpack
import msgspec
from msgspec.msgpack import Ext

from otelk8s.model.forward import array_header
from otelk8s.model.records import SCOPE, Chunk, Origin, Run
from otelk8s.model.sources import Source, named_source, with_resource
from otelk8s.model.timestamps import LAST_INSTANT, SECOND, parse_instant
from otelk8s.receivers.forward_frames import malformed, new_unpacker
from otelk8s.receivers.forward_modes import Message
from otelk8s.receivers.shipped import (
    LARGEST_REMEMBERED,
    LazyStamps,
    Runs,
    are_instants,
    clean,
    source_and_origin,
    text_of,
    too_deep,
)

_GROUP_START, _GROUP_END = 0xFFFFFFFF, 0xFFFFFFFE
_SAMPLED = 4096
_MOST_KEYS = 32


def read_chunk(message: Message, line_keys: tuple[str, ...], returned_prefixes: tuple[str, ...] = ()) -> Chunk:
    if returned_prefixes and message.tag.startswith(returned_prefixes):
        return Chunk([], looped=message.count)
    try:
        runs = None if returned_prefixes else read_fast(message, line_keys)
        chunk = read_plainly(message, line_keys, keep_entries=bool(returned_prefixes)) if runs is None else Chunk(runs)
    except (RecursionError, msgpack.StackError):
        raise too_deep() from None
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise malformed(str(error)) from None
    if message.chunk is not None:
        # The ends of the content are in the id too, against a sender that reuses its ids.
        entries = message.entries
        sample = crc32(entries[-_SAMPLED:], crc32(entries[:_SAMPLED]))
        chunk.id = f"{message.tag[:300]}|{message.chunk[:100].hex()}|{len(entries)}|{sample}"
    return chunk


def _instant(time: Any) -> int:
    if isinstance(time, Ext | msgpack.ExtType) and len(data := bytes(time.data)) == 8:
        both = int.from_bytes(data, "big")
        return (both >> 32) * SECOND + (both & 0xFFFFFFFF)
    if isinstance(time, int | float) and -2 <= time < LAST_INSTANT // SECOND:
        return int(time * SECOND) if time >= 0 else int(2**32 + time) * SECOND
    return 0


def _entries(message: Message) -> Iterator[tuple[Any, int, int]]:
    unpacker = msgpack.Unpacker(
        unicode_errors="replace", strict_map_key=False, max_buffer_size=len(message.entries) + 1
    )
    unpacker.feed(message.entries)
    start = 0
    for entry in unpacker:
        yield entry, start, unpacker.tell()
        start = unpacker.tell()


def read_plainly(message: Message, line_keys: tuple[str, ...], *, keep_entries: bool) -> Chunk:
    runs = Runs(line_keys)
    base = tagged = named_source(message.tag[:1024])
    group, ours, looped = b"", False, 0
    for entry, start, end in _entries(message):
        if not (isinstance(entry, list) and len(entry) == 2):
            raise malformed("an entry is not a time and a record")
        time, record = entry
        time, metadata = time if isinstance(time, list) and len(time) == 2 else (time, None)
        stamp = _instant(time)
        if stamp // SECOND == _GROUP_START:
            resource = _map_at(_map_at(record, "resource"), "attributes")
            base, ours = with_resource(tagged, clean(resource)), _map_at(record, "scope").get("name") == SCOPE
            group = bytes(message.entries[start:end])
        elif stamp // SECOND == _GROUP_END:
            base, group, ours = tagged, b"", False
        elif ours:
            looped += 1
        else:
            if not isinstance(record, dict):
                raise malformed("a record is not a map")
            attributes, said = _read_metadata(metadata) if metadata else ({}, {})
            if keep_entries:
                said |= {"tag": message.tag, "entry": bytes(message.entries[start:end]), "group": group}
            runs.add(base, record, attributes, stamp, **said)
    return Chunk(runs.finish(), looped=looped)


def _map_at(value: Any, key: str) -> dict[Any, Any]:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def _read_metadata(metadata: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Fluent Bit keeps what an OTLP record said under `otlp`."""
    otlp = _map_at(metadata, "otlp")
    others = {key: value for key, value in metadata.items() if key != "otlp"} if isinstance(metadata, dict) else {}
    said: dict[str, Any] = {"severity_text": text_of(otlp.get("severity_text") or "")}
    if otlp.get("severity_number") in range(1, 25):
        said["severity"] = int(otlp["severity_number"])
    for key, size in (("trace_id", 16), ("span_id", 8)):
        if isinstance(otlp.get(key), bytes) and len(otlp[key]) == size:
            said[key] = otlp[key]
    return others | _map_at(otlp, "attributes"), said


class _NoMetadata(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    pass


class _Array(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    pass


class _Timed(_Array):
    time: int | Ext
    metadata: _NoMetadata


@lru_cache(64)
def _decoder(line_key: str, timed: bool, other_keys: tuple[str, ...]) -> msgspec.msgpack.Decoder[list[Any]]:
    """For entries whose records have exactly these keys. The others' values stay packed, in `other_0` and so on."""
    names = {f"other_{position}": key for position, key in enumerate(other_keys)}
    fields: list[tuple[str, Any]] = [("line", str), *((name, msgspec.Raw) for name in names)]
    if timed:
        fields.append(("time", str))
    names["line"] = line_key
    record = msgspec.defstruct("Record", fields, rename=names, forbid_unknown_fields=True, gc=False)
    entry = msgspec.defstruct("Entry", [("time", int | Ext | _Timed), ("record", record)], bases=(_Array,))
    return msgspec.msgpack.Decoder(list[entry])  # type: ignore[valid-type]


def _entry_instant(time: Any) -> int:
    return _instant(time.time if isinstance(time, _Timed) else time)


def _describe(tag: str, keys: tuple[str, ...], values: tuple[bytes, ...]) -> tuple[Source, Origin | None]:
    unpacked = (msgpack.unpackb(value, unicode_errors="replace", strict_map_key=False) for value in values)
    return source_and_origin(named_source(tag[:1024]), clean(dict(zip(keys, unpacked, strict=False))))


_describe_remembered = lru_cache(2048)(_describe)


def read_fast(message: Message, line_keys: tuple[str, ...]) -> list[Run] | None:
    """None where the entries are not all of one plain shape."""
    try:
        first = msgspec.msgpack.decode(_first_entry(message), type=tuple[msgspec.Raw, dict[str, msgspec.Raw]])[1]
        line_key = next((key for key in line_keys if key in first), None)
        if line_key is None or line_key == "time" or len(first) > _MOST_KEYS:
            return None
        timed = "time" in first
        keys = tuple(key for key in first if key not in (line_key, "time"))
        entries = _decoder(line_key, timed, keys).decode(message.array or array_header(message.count) + message.entries)
    except (msgspec.DecodeError, ValueError, msgpack.UnpackException):
        return None
    records = [entry.record for entry in entries]
    lines = [record.line for record in records]
    times = [record.time for record in records] if timed else [entry.time for entry in entries]
    if timed and not are_instants(times):
        return None
    read_time = parse_instant if timed else _entry_instant
    by_source: dict[Source, tuple[list[str], list[Any], list[Origin | None]]] = {}
    position = 0
    columns = [list(map(attrgetter(f"other_{number}"), records)) for number in range(len(keys))]
    for raws, count in _alike(columns, len(records)):
        values = tuple(map(bytes, raws))
        small = sum(map(len, values)) + len(message.tag) < LARGEST_REMEMBERED
        source, origin = (_describe_remembered if small else _describe)(message.tag, keys, values)
        if count == len(lines):
            return [Run(source, lines, LazyStamps(times, read_time), [origin] * count)]
        texts, own, origins = by_source.setdefault(source, ([], [], []))
        texts += lines[position : position + count]
        own += times[position : position + count]
        origins += [origin] * count
        position += count
    return [
        Run(source, texts, LazyStamps(own, read_time), origins) for source, (texts, own, origins) in by_source.items()
    ]


def _alike(columns: list[list[msgspec.Raw]], rows: int) -> list[tuple[Sequence[msgspec.Raw], int]]:
    """Each stretch of equal rows, and its length."""
    if all(column.count(column[0]) == rows for column in columns):
        return [([column[0] for column in columns], rows)]
    return [(row, len(list(same))) for row, same in groupby(zip(*columns, strict=True))]


def _first_entry(message: Message) -> bytes | memoryview:
    unpacker = new_unpacker()
    unpacker.feed(message.entries[: 64 * 1024])
    unpacker.skip()
    return message.entries[: unpacker.tell()]
