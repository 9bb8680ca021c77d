"""A batch as one line of OTLP/JSON: https://opentelemetry.io/docs/specs/otlp/#json-protobuf-encoding

protobuf's own `json_format` writes ids in base64, where OTLP asks for hex, and takes several times as long.
"""

import base64
import math
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import msgspec
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otelk8s.model.batches import Batch

_ID_FIELDS = ("trace_id", "span_id", "parent_span_id")


def json_line(batch: Batch) -> bytes:
    request = ExportLogsServiceRequest if batch.signal == "logs" else ExportTraceServiceRequest
    return msgspec.json.encode(_json_of(request.FromString(batch.body))) + b"\n"


def _json_of(message: Message | Iterable[Message]) -> dict[str, Any] | list[Any]:
    """A message as an object, or repeated ones as a list. In spans and logs, only messages are repeated."""
    if not isinstance(message, Message):
        return list(map(_json_of, message))
    members = {}
    for field, value in message.ListFields():
        name, convert = _name_and_converter(field)
        members[name] = convert(value)
    return members


@cache  # OTLP has a few dozen fields
def _name_and_converter(field: FieldDescriptor) -> tuple[str, Callable[[Any], Any]]:
    return field.json_name, bytes.hex if field.name in _ID_FIELDS else _CONVERTERS.get(field.type, int)


def _double(number: float) -> float | str:
    if math.isfinite(number):
        return number
    return {math.inf: "Infinity", -math.inf: "-Infinity"}.get(number, "NaN")


# Enums and 32-bit integers, which are not listed, are numbers.
_CONVERTERS: dict[int, Callable[[Any], Any]] = {
    FieldDescriptor.TYPE_MESSAGE: _json_of,
    FieldDescriptor.TYPE_STRING: str,
    FieldDescriptor.TYPE_INT64: str,
    FieldDescriptor.TYPE_FIXED64: str,
    FieldDescriptor.TYPE_BOOL: bool,
    FieldDescriptor.TYPE_DOUBLE: _double,
    FieldDescriptor.TYPE_BYTES: lambda value: base64.b64encode(value).decode(),
}
