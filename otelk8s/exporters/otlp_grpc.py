"""OTLP over gRPC."""

import re
from pathlib import Path

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from otelk8s.exporters.targets import host_and_port
from otelk8s.exporters.transport import Kind, Outcome, accepted, request_headers
from otelk8s.model.settings import Target, join_address

_METHODS = {
    "traces": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    "logs": "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
    "metrics": "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "DATA_LOSS"), "unavailable"),
    **dict.fromkeys(("UNAUTHENTICATED", "PERMISSION_DENIED", "NOT_FOUND"), "denied"),
    "UNAVAILABLE": "unreachable",
    "UNIMPLEMENTED": "absent",
    "INVALID_ARGUMENT": "refused",
    "RESOURCE_EXHAUSTED": "too_large",
}
_RATE_LIMIT = re.compile(r"\brate|quota|throttl", re.IGNORECASE)
# Left alone, a channel waits up to two minutes before it connects again.
_OPTIONS = (("grpc.max_reconnect_backoff_ms", 2000), ("grpc.initial_reconnect_backoff_ms", 250))


class GrpcTransport:
    def __init__(self, target: Target, signal: str) -> None:
        self._target = target
        address = join_address(*host_and_port(target.url))
        compression = grpc.Compression.Gzip if target.exporter.compression == "gzip" else None
        if target.url.startswith("https"):
            tls = target.exporter.tls
            files = (tls.ca_file, tls.key_file or tls.cert_file, tls.cert_file)
            credentials = grpc.ssl_channel_credentials(*(Path(name).read_bytes() if name else None for name in files))
            self._channel = grpc.aio.secure_channel(address, credentials, _OPTIONS, compression)
        else:
            self._channel = grpc.aio.insecure_channel(address, _OPTIONS, compression)
        self._export: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(_METHODS[signal])

    async def send(self, body: bytes) -> Outcome:
        metadata = tuple(request_headers(self._target).items())
        try:
            return accepted(await self._export(body, timeout=self._target.exporter.timeout_seconds, metadata=metadata))
        except grpc.aio.AioRpcError as error:
            code, details = error.code().name, error.details() or ""
            kind, wait = _KINDS.get(code, "failed"), _retry_delay(error)
            if kind == "too_large" and (wait is not None or _RATE_LIMIT.search(details)):
                kind = "throttled"
            if kind == "unreachable" and re.search("WRONG_VERSION_NUMBER|[Hh]andshake", details):
                details += " (for a backend with no TLS, start the endpoint with http://)"
            elif re.search(r"HTTP/1|http1|http2 header", details, re.IGNORECASE):
                details += " (for an OTLP/HTTP port, set the protocol to http/protobuf)"
            return Outcome(kind, f"{code}: {details}", wait)

    async def close(self) -> None:
        await self._channel.close()


def _retry_delay(error: grpc.aio.AioRpcError) -> float | None:
    packed = (error.trailing_metadata() or grpc.aio.Metadata()).get("grpc-status-details-bin")
    info = RetryInfo()
    try:
        found = isinstance(packed, bytes) and any(detail.Unpack(info) for detail in Status.FromString(packed).details)
    except DecodeError:
        return None
    return float(info.retry_delay.seconds + info.retry_delay.nanos / 1e9) if found else None
