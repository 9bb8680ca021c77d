"""What Fluent Bit's and the Collector's Kafka outputs write, as runs of lines that remember their offsets."""

import json
from collections.abc import Iterable
from typing import Any

import msgpack
import msgspec
from msgspec import Raw
from msgspec.structs import replace

from otelk8s.model.limits import Refused
from otelk8s.model.records import Chunk, Origin, Run
from otelk8s.model.sources import Source, named_source
from otelk8s.model.timestamps import instant_of, parse_instant
from otelk8s.receivers import otlp_logs
from otelk8s.receivers.shipped import Runs, clean, source_and_origin

_MSGPACK_MAPS = frozenset({*range(0x80, 0x90), 0xDE, 0xDF})

_raw_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_text, _any = msgspec.json.Decoder(str).decode, msgspec.json.Decoder().decode

Message = tuple[int, str, bytes]  # offset, key or partition, value


def read_messages(messages: Iterable[Message], line_keys: tuple[str, ...], *, fast: bool = True) -> Chunk:
    """The format is told by the first byte. There is no sender to refuse, so what fits none is kept as a line."""
    runs, looped = Runs(line_keys), 0
    fluent_bit = _FluentBitJson(runs, line_keys)
    for offset, name, value in messages:
        try:
            if fast and value.startswith(b"{") and fluent_bit.add(offset, name, value):
                continue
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


class _FluentBitJson:
    """Reads Fluent Bit's records in a quarter of the time, by decoding the keys that repeat only when they change."""

    def __init__(self, runs: Runs, line_keys: tuple[str, ...]) -> None:
        self._runs = runs
        self._line_keys = line_keys
        self._last: dict[str, tuple[dict[str, Raw], Source, Origin]] = {}  # by message key

    def add(self, offset: int, name: str, value: bytes) -> bool:
        try:
            fields = _raw_fields(value)
            key = next(filter(fields.__contains__, self._line_keys))
            line, time = _text(fields.pop(key)), fields.pop("time", None)
            sent = fields.pop("@timestamp", None)
            stamp = parse_instant(_text(time)) if time else instant_of(sent and _any(sent))
        except (ValueError, RecursionError, StopIteration):
            return False
        if not stamp or "resourceLogs" in fields:
            return False
        last = self._last.get(name)
        if not last or last[0] != fields:
            decoded = {key: json.loads(bytes(raw).decode(errors="replace")) for key, raw in fields.items()}
            source, origin = source_and_origin(named_source(name), clean(decoded))
            last = self._last[name] = fields, source, origin or Origin()
        texts, stamps, origins = self._runs.lists_of(last[1])
        texts.append(line)
        stamps.append(stamp)
        origins.append(Origin(last[2].attributes, offset=offset))
        return True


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
