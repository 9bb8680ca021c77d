"""What OTLP's two transports do with a request, once they have read it."""

from collections.abc import Callable

from otelk8s.model.records import Chunk
from otelk8s.receivers.compression import decompress
from otelk8s.receivers.context import OTLP_PATIENCE, Context
from otelk8s.receivers.decoding import LIGHT_BYTES, Decoded
from otelk8s.receivers.port import Connection


async def store_request(
    context: Context, connection: Connection, body: bytes, encoding: str, read: Callable[..., Chunk]
) -> None:
    """`read` is `read_protobuf` or `read_json`. Raises Refused or Busy."""
    receiver, peer, limits = connection.port.name, connection.peer, context.limits

    def decode() -> Decoded:
        content = decompress(body, encoding, limits.decompressed_bytes) if encoding else body
        return Decoded([read(content, peer, context.line_keys, limits, keep_otlp=context.keep_otlp)])

    connection.requests += 1
    try:
        async with context.decoder.decoded(decode, heavy=bool(encoding) or len(body) > LIGHT_BYTES) as decoded:
            await context.submit(receiver, decoded.chunks, OTLP_PATIENCE, connection.address)
    finally:
        connection.requests -= 1
        connection.mark_active()
    context.telemetry.accepted(receiver, peer)
