"""An OTLP logs request, in protobuf or JSON, as a chunk."""

import base64
import json
from functools import lru_cache
from typing import Any

from google.protobuf.message import DecodeError

from otelk8s.model.limits import NESTING, Refused
from otelk8s.model.records import SCOPE, Chunk, Origin, Run
from otelk8s.model.sources import Source, resource_source
from otelk8s.model.timestamps import LAST_INSTANT, parse_instant
from otelk8s.receivers import otlp_schema as schema
from otelk8s.receivers.shipped import (
    LARGEST_REMEMBERED,
    Runs,
    clean,
    source_and_origin,
    text_of,
    too_deep,
)

_TIME_ATTRIBUTE = b"\x0a\x04time\x12"  # Fluent Bit's, which differs on every record
_TIME_TEXT = len(_TIME_ATTRIBUTE) + 3


def read_protobuf(body: bytes, peer: str, line_keys: tuple[str, ...], *, fast: bool = True) -> Chunk:
    runs, looped = Runs(line_keys), 0
    try:
        for resource in schema.Request.FromString(body).resource_logs:
            packed = resource.resource
            base = (_resource_remembered if len(packed) < LARGEST_REMEMBERED else _resource)(peer, packed)
            for scope in resource.scope_logs:
                if scope.scope.name == SCOPE.encode():
                    looped += len(scope.log_records)
                elif fast:
                    _add_fast(runs, base, scope.log_records)
                else:
                    for record in scope.log_records:
                        _add_plainly(runs, base, record)
    except DecodeError as error:
        raise Refused(
            "malformed", f"it is not an OTLP logs request in protobuf, or nests too deeply ({error})"
        ) from None
    return _chunk(runs, looped, peer)


def _chunk(runs: Runs, looped: int, peer: str) -> Chunk:
    found = runs.finish()
    sourceless = any(_names_no_source(run, peer) for run in found)
    return Chunk(found, looped=looped, sourceless=sourceless)


def _names_no_source(run: Run, peer: str) -> bool:
    """A cloud's JSON names its source inside the text."""
    return run.source.name == peer and not (run.source.pod or run.source.service or run.texts[0].startswith("{"))


def _resource(peer: str, packed: bytes) -> Source:
    return resource_source(peer, schema.dict_of(schema.Resource.FromString(packed).attributes))


def _describe(base: Source, attributes: tuple[bytes, ...]) -> tuple[Source, Origin | None] | None:
    fields = schema.dict_of(map(schema.KeyValue.FromString, attributes))
    return None if "time" in fields else source_and_origin(base, fields)


_resource_remembered = lru_cache(2048)(_resource)
_describe_remembered = lru_cache(2048)(_describe)


def _described(base: Source, attributes: list[bytes]) -> tuple[Source, Origin | None] | None:
    small = sum(map(len, attributes)) < LARGEST_REMEMBERED
    return (_describe_remembered if small else _describe)(base, tuple(attributes))


def _add_fast(runs: Runs, base: Source, records: Any) -> None:
    """For text bodies, whose attributes mostly repeat from one record to the next."""
    previous, described = None, None
    for record in records:
        text, attributes = record.body.string_value, record.attributes[:]
        stamp = record.time_unix_nano or record.observed_time_unix_nano
        says_more = record.severity_number or record.severity_text or record.trace_id or record.span_id
        plain = says_more or not text or stamp > LAST_INSTANT
        if attributes and attributes[0].startswith(_TIME_ATTRIBUTE):
            stamp = parse_instant(attributes.pop(0)[_TIME_TEXT:].decode(errors="replace"))
            plain = plain or not stamp
        if attributes != previous:
            previous = attributes
            if described := _described(base, attributes):
                texts, stamps, origins = runs.lists_of(described[0])
        if plain or not described:
            _add_plainly(runs, base, record)
        else:
            texts.append(text.decode(errors="replace"))
            stamps.append(stamp)
            origins.append(described[1])


def _add_plainly(runs: Runs, base: Source, record: Any) -> None:
    attributes = schema.dict_of(map(schema.KeyValue.FromString, record.attributes))
    said = _said(record.severity_number, text_of(record.severity_text), record.trace_id, record.span_id)
    runs.add(
        base,
        schema.value_of(record.body),
        attributes,
        _stamp(record.time_unix_nano or record.observed_time_unix_nano),
        **said,
    )


def _stamp(nanoseconds: int) -> int:
    return nanoseconds if 0 <= nanoseconds <= LAST_INSTANT else 0


def _said(severity: int, severity_text: str, trace_id: bytes, span_id: bytes) -> dict[str, Any]:
    """An id of the wrong length would make a backend refuse the whole batch."""
    return {
        "severity": severity if 0 < severity < 25 else 0,
        "severity_text": severity_text,
        "trace_id": trace_id if len(trace_id) == 16 else b"",
        "span_id": span_id if len(span_id) == 8 else b"",
    }


def read_json(body: bytes, peer: str, line_keys: tuple[str, ...]) -> Chunk:
    runs, looped = Runs(line_keys), 0
    try:
        for resource in json.loads(body.decode(errors="replace"), strict=False).get("resourceLogs") or ():
            base = resource_source(peer, clean(_json_map((resource.get("resource") or {}).get("attributes"))))
            for scope in resource.get("scopeLogs") or ():
                records = scope.get("logRecords") or ()
                if (scope.get("scope") or {}).get("name") == SCOPE:
                    looped += len(records)
                    continue
                for record in records:
                    _add_json(runs, base, record)
    except RecursionError:
        raise too_deep() from None
    except (ValueError, TypeError, AttributeError, KeyError, OverflowError) as error:
        raise Refused("malformed", f"it is not an OTLP logs request in JSON ({error})") from None
    return _chunk(runs, looped, peer)


def _add_json(runs: Runs, base: Source, record: dict[str, Any]) -> None:
    stamp = int(record.get("timeUnixNano") or 0) or int(record.get("observedTimeUnixNano") or 0)
    severity = record.get("severityNumber")
    trace_id, span_id = (_hex(record.get(key) or "") for key in ("traceId", "spanId"))
    said = _said(
        severity if isinstance(severity, int) else 0, text_of(record.get("severityText") or ""), trace_id, span_id
    )
    runs.add(base, _json_value(record.get("body") or {}, 0), _json_map(record.get("attributes")), _stamp(stamp), **said)


def _hex(text: str) -> bytes:
    try:
        return bytes.fromhex(text)
    except ValueError:
        return b""


def _json_map(pairs: Any, depth: int = 0) -> dict[str, Any]:
    return {text_of(pair["key"]): _json_value(pair.get("value") or {}, depth) for pair in pairs or ()}


def _json_value(value: dict[str, Any], depth: int) -> Any:
    if depth > NESTING:
        raise too_deep()
    for kind, content in value.items():
        match kind:
            case "stringValue" | "boolValue":
                return content
            case "intValue":
                return int(content)
            case "doubleValue":
                return float(content)
            case "bytesValue":
                return base64.b64decode(content)
            case "arrayValue":
                return [_json_value(item, depth + 1) for item in content.get("values") or ()]
            case "kvlistValue":
                return _json_map(content.get("values"), depth + 1)
    return None
