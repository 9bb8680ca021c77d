"""What Fluent Bit's and the Collector's Kafka outputs write, as runs of lines that remember their offsets."""

import json
from collections.abc import Iterable
from typing import Any

import msgpack
from msgspec.structs import replace

from otelk8s.model.limits import Refused
from otelk8s.model.records import Chunk, Origin, Run
from otelk8s.model.sources import named_source
from otelk8s.model.timestamps import instant_of
from otelk8s.receivers import otlp_logs
from otelk8s.receivers.shipped import Runs

_MSGPACK_MAPS = frozenset({*range(0x80, 0x90), 0xDE, 0xDF})

Message = tuple[int, str, bytes]  # offset, key or partition, value


def read_messages(messages: Iterable[Message], line_keys: tuple[str, ...]) -> Chunk:
    """The format is told by the first byte. There is no sender to refuse, so what fits none is kept as a line."""
    runs, looped = Runs(line_keys), 0
    for offset, name, value in messages:
        try:
            if chunk := _as_otlp(value, name, line_keys):
                looped += chunk.looped
                for run in chunk.runs:
                    _append(runs, run, offset)
                continue
            if record := _as_record(value):
                stamp = instant_of(record.pop("@timestamp", None))
                runs.add(named_source(name), record, {}, stamp, offset=offset)
                continue
        except (Refused, ValueError, TypeError, RecursionError, msgpack.UnpackException):
            pass
        runs.add(named_source(name), value, {}, 0, offset=offset)
    return Chunk(runs.finish(), looped=looped)


def _as_otlp(value: bytes, name: str, line_keys: tuple[str, ...]) -> Chunk | None:
    if value.startswith(b"\x0a"):
        return otlp_logs.read_protobuf(value, name, line_keys)
    return (
        otlp_logs.read_json(value, name, line_keys)
        if value.startswith(b"{") and b'"resourceLogs"' in value[:40]
        else None
    )


def _as_record(value: bytes) -> dict[Any, Any] | None:
    record = None
    if value.startswith(b"{"):
        record = json.loads(value.decode(errors="replace"), strict=False)
    elif value and value[0] in _MSGPACK_MAPS:
        record = msgpack.unpackb(value, unicode_errors="replace", strict_map_key=False)
    return record if isinstance(record, dict) else None


def _append(runs: Runs, run: Run, offset: int) -> None:
    texts, stamps, origins = runs.lists_of(run.source)
    placed = {origin: replace(origin or Origin(), offset=offset) for origin in set(run.origins)}
    texts += run.texts
    stamps += (run.stamps[at] for at in range(len(run.texts)))
    origins += map(placed.__getitem__, run.origins)
