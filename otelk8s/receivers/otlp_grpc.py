"""OTLP logs over gRPC."""

from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import unquote

import grpc
from google.rpc import code_pb2
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from otelk8s.model.limits import MIB, Busy, Refused
from otelk8s.model.receivers import GrpcReceiver
from otelk8s.model.sections import ServerTls
from otelk8s.model.settings import join_address
from otelk8s.receivers.budget import request_share
from otelk8s.receivers.compression import decompress, sniff
from otelk8s.receivers.context import OTLP_PATIENCE, RETRY_SECONDS, Context, check_token, server_context
from otelk8s.receivers.otlp_logs import read_protobuf
from otelk8s.receivers.otlp_size import check_records

_NAME = "otlp_grpc"
_SERVICE = "opentelemetry.proto.collector.logs.v1.LogsService"
_CODES = {
    "unauthenticated": grpc.StatusCode.UNAUTHENTICATED,
    "message_bytes": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "message_records": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "decompressed_bytes": grpc.StatusCode.RESOURCE_EXHAUSTED,
}
_EXPECTED_BYTES = MIB  # gRPC tells a message's size only once it has read it

Call = grpc.aio.ServicerContext[bytes, bytes]


def _credentials(tls: ServerTls) -> grpc.ServerCredentials:
    pair = Path(tls.key_file).read_bytes(), Path(tls.cert_file).read_bytes()
    authority = Path(tls.client_ca_file).read_bytes() if tls.client_ca_file else None
    return grpc.ssl_server_credentials([pair], authority, bool(authority))


class OtlpGrpcServer:
    def __init__(self, settings: GrpcReceiver, context: Context) -> None:
        server_context(settings.tls, _NAME)  # for its clear errors
        self._settings = settings
        self._context = context

    async def start(self, host: str, port: int) -> int:
        limits, tls = self._context.limits, self._settings.tls
        options = (
            ("grpc.so_reuseport", 0),
            ("grpc.max_receive_message_length", min(limits.message_bytes, 2**31 - 1)),
            ("grpc.per_message_decompression", 0),  # done here instead, within a limit
            ("grpc.max_allowed_incoming_connections", limits.connections),
            ("grpc.max_connection_idle_ms", int(limits.idle_seconds * 1000)),
            ("grpc.http2.bdp_probe", 0),  # or the window grows, and unread messages fill the memory
        )
        # As a stream, which is the same on the wire, the message is read only after the token and the budget.
        handler = grpc.method_handlers_generic_handler(
            _SERVICE, {"Export": grpc.stream_unary_rpc_method_handler(self._export)}
        )
        self._server = grpc.aio.server(handlers=[handler], options=options)
        address = join_address(host, port)
        try:
            if tls:
                port = self._server.add_secure_port(address, _credentials(tls))
            else:
                port = self._server.add_insecure_port(address)
        except RuntimeError:
            raise OSError(0, "the address is in use, or is not this machine's") from None
        await self._server.start()
        return port

    async def stop(self) -> None:
        await self._server.stop(0.5)

    async def _export(self, _: AsyncIterator[bytes], call: Call) -> bytes:
        peer = unquote(call.peer()).partition(":")[2].rpartition(":")[0].strip("[]")
        try:
            await self._take(call, peer)
        except Refused as refusal:
            self._context.telemetry.refused(_NAME, peer, refusal)
            await call.abort(_CODES.get(refusal.reason, grpc.StatusCode.INVALID_ARGUMENT), f"refused: {refusal}")
        except Busy as why:
            self._context.telemetry.pushed_back(_NAME, peer, why)
            status = Status(code=code_pb2.UNAVAILABLE, message=str(why))
            status.details.add().Pack(RetryInfo(retry_delay={"seconds": RETRY_SECONDS}))
            await call.abort(
                grpc.StatusCode.UNAVAILABLE, str(why), (("grpc-status-details-bin", status.SerializeToString()),)
            )
        return b""

    async def _take(self, call: Call, peer: str) -> None:
        context, budget = self._context, self._context.budget
        metadata = dict(tuple(call.invocation_metadata() or ()))
        check_token(self._settings.bearer_token, str(metadata.get("authorization", "")))
        async with request_share(budget, context.limits.idle_seconds + OTLP_PATIENCE) as holding:
            budget.add(holding, 1)
            await budget.room(holding)
            budget.add(holding, _EXPECTED_BYTES)
            body = await call.read()
            if not isinstance(body, bytes):
                raise Refused(
                    "message_bytes",
                    f"its message was cut off, or is past limits.message_bytes ({context.limits.message_bytes})",
                )
            holding.reading = False
            if encoding := sniff(body):
                body = decompress(body, encoding, context.limits.decompressed_bytes)
            check_records(body, context.limits.message_records)
            chunk = read_protobuf(body, peer, context.line_keys)
            del body
            await context.submit(_NAME, [chunk], OTLP_PATIENCE)
