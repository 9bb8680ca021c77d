"""A shipped record, by any protocol, as a line with its source, time and origin."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from otelk8s.model.limits import NESTING, Refused
from otelk8s.model.records import Origin, Run
from otelk8s.model.sources import Source, describe, pack_attributes
from otelk8s.model.timestamps import parse_instant

LARGEST_REMEMBERED = 8192  # bytes of metadata; more is decoded each time, so that caches stay small

_INT64 = range(-(2**63), 2**63)


def too_deep() -> Refused:
    return Refused("nesting", f"it is past the limit on nesting ({NESTING} levels)")


def clean(value: Any, depth: int = 0) -> Any:
    """Only what OTLP can carry: text keys, valid text, and 64-bit integers."""
    if depth > NESTING:
        raise too_deep()
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {text_of(key): clean(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [clean(item, depth + 1) for item in value]
    return (
        value if isinstance(value, bytes | float | None) or (isinstance(value, int) and value in _INT64) else str(value)
    )


def text_of(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(clean(value))


def as_json(value: Any) -> str:
    return json.dumps(value, default=text_of, ensure_ascii=False)


def source_and_origin(base: Source, fields: Mapping[str, Any]) -> tuple[Source, Origin | None]:
    """The source that a record's other keys name, and an origin that holds the rest."""
    source, others = describe(base, fields)
    return source, Origin(pack_attributes(others)) if others else None


def are_instants(times: list[str]) -> bool:
    """Without reading each: all have the first one's punctuation, and lie between two instants."""
    marks = "|".join([*times, ""]).encode().translate(None, b"0123456789.")
    ordered = sorted(times)
    alike = marks == marks[: marks.index(b"|") + 1] * len(times)
    return alike and bool(parse_instant(ordered[0]) and parse_instant(ordered[-1]))


class LazyStamps:
    """Times as they came. Few of them are ever read."""

    def __init__(self, times: list[Any], read: Callable[[Any], int]) -> None:
        self._times = times
        self._read = read

    def __getitem__(self, index: int) -> int:
        return self._read(self._times[index])


def _stamp_of(time: int | str) -> int:
    return parse_instant(time) if isinstance(time, str) else time


_Lists = tuple[list[str], list[int | str], list[Origin | None]]  # texts, instants as numbers or text, and origins


class Runs:
    """Gathers a chunk's lines by source."""

    def __init__(self, line_keys: Sequence[str]) -> None:
        self._line_keys = line_keys
        self._lines: dict[Source, _Lists] = {}
        self._last: tuple[Source, dict[str, Any], tuple[Source, Origin | None]] | None = None

    def lists_of(self, source: Source) -> _Lists:
        return self._lines.get(source) or self._lines.setdefault(source, ([], [], []))

    def _describe(self, base: Source, fields: dict[str, Any]) -> tuple[Source, Origin | None]:
        if not (self._last and self._last[0] is base and self._last[1] == fields):
            self._last = base, fields, source_and_origin(base, clean(fields))
        return self._last[2]

    def add(self, base: Source, body: Any, attributes: Mapping[str, Any], stamp: int, **said: Any) -> None:
        """`body` is the line, or a map that may hold it. `said` is for the origin."""
        fields = dict(attributes)
        if isinstance(body, dict):
            key = next((key for key in self._line_keys if isinstance(body.get(key), str | bytes)), None)
            if key:
                fields, body = body | fields, body[key]
                del fields[key]
            else:
                base, body = describe(base, clean(body))
        if isinstance(time := fields.get("time"), str) and (instant := parse_instant(time)):
            stamp = instant
            del fields["time"]
        if isinstance(body, dict | list):
            body = clean(body)
            said["body"], body = pack_attributes({"body": body}), as_json(body)
        source, origin = self._describe(base, fields)
        texts, stamps, origins = self.lists_of(source)
        texts.append("" if body is None else text_of(body))
        stamps.append(stamp)
        origins.append(replace(origin or Origin(), **said) if any(said.values()) or "offset" in said else origin)

    def finish(self) -> list[Run]:
        return [
            Run(source, texts, LazyStamps(stamps, _stamp_of), origins)
            for source, (texts, stamps, origins) in self._lines.items()
            if texts
        ]
