"""Halves an OTLP request that a backend finds too large."""

from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otelk8s.model.batches import Batch

_SHAPES: dict[str, tuple[Any, str, str, str]] = {
    "traces": (ExportTraceServiceRequest, "resource_spans", "scope_spans", "spans"),
    "logs": (ExportLogsServiceRequest, "resource_logs", "scope_logs", "log_records"),
}


def can_split(batch: Batch) -> bool:
    return batch.items > 1 and batch.signal in _SHAPES


def halves(batch: Batch) -> list[Batch]:
    middle = batch.items // 2
    return [_slice(batch, 0, middle), _slice(batch, middle, batch.items)]


def _slice(batch: Batch, start: int, stop: int) -> Batch:
    message, resources_key, scopes_key, items_key = _SHAPES[batch.signal]
    request = message.FromString(batch.body)
    kept = message()
    position = 0
    for resource in getattr(request, resources_key):
        count = 0
        for scope in getattr(resource, scopes_key):
            items = getattr(scope, items_key)
            size = len(items)
            del items[max(0, stop - position) :]
            del items[: max(0, start - position)]
            position, count = position + size, count + len(items)
        if count:
            getattr(kept, resources_key).append(resource)
    return Batch(batch.signal, stop - start, kept.SerializeToString())
