"""A batch as one line of OTLP/JSON: https://opentelemetry.io/docs/specs/otlp/#json-protobuf-encoding"""

import base64
from typing import Any

import msgspec
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otelk8s.model.batches import Batch

_ID_KEYS = ("traceId", "spanId", "parentSpanId")
_KEYS_ABOVE_IDS = ("resourceLogs", "scopeLogs", "logRecords", "resourceSpans", "scopeSpans", "spans", "links")


def json_line(batch: Batch) -> bytes:
    request = ExportLogsServiceRequest if batch.signal == "logs" else ExportTraceServiceRequest
    document = MessageToDict(request.FromString(batch.body), use_integers_for_enums=True)
    _write_ids_in_hex(document)
    return msgspec.json.encode(document) + b"\n"


def _write_ids_in_hex(message: dict[str, Any]) -> None:
    """OTLP asks for hex, where protobuf's own JSON has base64."""
    for key, value in message.items():
        if key in _ID_KEYS:
            message[key] = base64.b64decode(value).hex()
        elif key in _KEYS_ABOVE_IDS:
            for item in value:
                _write_ids_in_hex(item)
