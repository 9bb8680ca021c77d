"""An export request as one line of OTLP/JSON: hex ids, integer enums, and 64-bit integers as strings."""

import base64
import math
from collections.abc import Iterable
from typing import Any

import msgspec
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from otelk8s.model.batches import Batch

Json = dict[str, Any]


def json_line(batch: Batch) -> bytes:
    """Written out, since protobuf's own JSON has base64 ids."""
    if batch.signal == "logs":
        resources = [
            {
                "resource": {"attributes": _attributes(resource.resource.attributes)},
                "scopeLogs": [
                    {"scope": {"name": scope.scope.name}, "logRecords": [_log(record) for record in scope.log_records]}
                    for scope in resource.scope_logs
                ],
            }
            for resource in ExportLogsServiceRequest.FromString(batch.body).resource_logs
        ]
        return msgspec.json.encode({"resourceLogs": resources}) + b"\n"
    resources = [
        {
            "resource": {"attributes": _attributes(resource.resource.attributes)},
            "scopeSpans": [
                {"scope": {"name": scope.scope.name}, "spans": [_span(span) for span in scope.spans]}
                for scope in resource.scope_spans
            ],
        }
        for resource in ExportTraceServiceRequest.FromString(batch.body).resource_spans
    ]
    return msgspec.json.encode({"resourceSpans": resources}) + b"\n"


def _set_only(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value}


def _log(record: LogRecord) -> Json:
    return _set_only(
        {
            "timeUnixNano": record.time_unix_nano and str(record.time_unix_nano),
            "observedTimeUnixNano": record.observed_time_unix_nano and str(record.observed_time_unix_nano),
            "severityNumber": record.severity_number,
            "severityText": record.severity_text,
            "body": _value(record.body),
            "attributes": _attributes(record.attributes),
            "traceId": record.trace_id.hex(),
            "spanId": record.span_id.hex(),
        }
    )


def _span(span: Span) -> Json:
    events = [
        {"timeUnixNano": str(event.time_unix_nano), "name": event.name, "attributes": _attributes(event.attributes)}
        for event in span.events
    ]
    fields = {
        "traceId": span.trace_id.hex(),
        "spanId": span.span_id.hex(),
        "parentSpanId": span.parent_span_id.hex(),
        "name": span.name,
        "kind": span.kind,
        "startTimeUnixNano": str(span.start_time_unix_nano),
        "endTimeUnixNano": str(span.end_time_unix_nano),
        "attributes": _attributes(span.attributes),
        "events": events,
    }
    return _set_only(fields) | {"status": _set_only({"message": span.status.message, "code": span.status.code})}


def _attributes(pairs: Iterable[KeyValue]) -> list[Json]:
    return [{"key": pair.key, "value": _value(pair.value)} for pair in pairs]


def _value(value: AnyValue) -> Json:
    match value.WhichOneof("value"):
        case "string_value":
            return {"stringValue": value.string_value}
        case "int_value":
            return {"intValue": str(value.int_value)}
        case "bool_value":
            return {"boolValue": value.bool_value}
        case "double_value":
            number = value.double_value
            return {
                "doubleValue": number
                if math.isfinite(number)
                else str(number).replace("inf", "Infinity").replace("nan", "NaN")
            }
        case "array_value":
            return {"arrayValue": {"values": [_value(item) for item in value.array_value.values]}}
        case "kvlist_value":
            return {"kvlistValue": {"values": _attributes(value.kvlist_value.values)}}
        case "bytes_value":
            return {"bytesValue": base64.b64encode(value.bytes_value).decode()}
    return {}
