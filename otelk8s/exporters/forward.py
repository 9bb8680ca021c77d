"""Forward, with acks, back to Fluent Bit or Fluentd."""

import asyncio
import base64
import hmac
import io
import os
from hashlib import blake2b
from typing import Any

import msgpack

from otelk8s.exporters.targets import client_context, host_and_port
from otelk8s.exporters.transport import Outcome
from otelk8s.model.forward import array_header, digest
from otelk8s.model.settings import Target

_HOSTNAME = b"otelk8s"
_LONGEST_ANSWER = 64 * 1024


class _Denied(Exception):
    pass


class ForwardTransport:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._answers = msgpack.Unpacker()
        self._acked: list[bytes] = []  # of a body that failed part of the way, so that its retry repeats nothing

    async def send(self, body: bytes) -> Outcome:
        try:
            for position, (tag, count, entries) in enumerate(
                msgpack.Unpacker(io.BytesIO(body), max_buffer_size=len(body) + 1)
            ):
                chunk = base64.b64encode(blake2b(tag.encode() + entries, digest_size=16).digest())
                if self._acked[position : position + 1] != [chunk]:
                    async with asyncio.timeout(self._target.exporter.timeout_seconds):
                        await self._send_message(tag, count, entries, chunk)
                    self._acked[position:] = [chunk]
        except _Denied as denial:
            await self.close()
            return Outcome("denied", str(denial))
        except (OSError, ValueError, msgpack.UnpackException) as error:
            await self.close()
            return Outcome("unreachable", str(error) or "no ack in time")
        self._acked.clear()
        return Outcome("sent")

    async def _send_message(self, tag: str, count: int, entries: bytes, chunk: bytes) -> None:
        if not self._streams or self._streams[0].at_eof():
            await self.close()
            self._streams = await self._connect()
        reader, writer = self._streams
        options = msgpack.packb({"chunk": chunk.decode(), "size": count})
        writer.write(
            b"\x93" + msgpack.packb(self._target.exporter.tag_prefix + tag) + array_header(count) + entries + options
        )
        answer = await self._answer(reader)
        if isinstance(answer, list):
            raise _Denied("the receiver asks for a handshake: set shared_key")
        if answer != {b"ack": chunk}:
            raise ConnectionError("the answer is not this chunk's ack")

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        exporter = self._target.exporter
        context = client_context(exporter.tls) if self._target.url.startswith("tls") else None
        self._streams = reader, writer = await asyncio.open_connection(*host_and_port(self._target.url), ssl=context)
        self._answers = msgpack.Unpacker(raw=True, max_buffer_size=_LONGEST_ANSWER)
        if exporter.shared_key:
            match await self._answer(reader):
                case [b"HELO", {b"nonce": bytes(nonce)}]:
                    salt = os.urandom(8).hex().encode()
                case _:
                    raise _Denied("the receiver does not start the shared_key handshake")
            proof = digest(salt, _HOSTNAME, nonce, exporter.shared_key)
            writer.write(msgpack.packb([b"PING", _HOSTNAME, salt, proof, b"", b""], use_bin_type=False))
            match await self._answer(reader):
                case [b"PONG", True, _, bytes(host), bytes(theirs)] if hmac.compare_digest(
                    theirs, digest(salt, host, nonce, exporter.shared_key)
                ):
                    pass
                case _:
                    raise _Denied("the receiver has another shared_key")
        return reader, writer

    async def _answer(self, reader: asyncio.StreamReader) -> Any:
        while (answer := next(self._answers, None)) is None:
            data = await reader.read(4096)
            if not data:
                raise ConnectionError("the receiver closed the connection")
            self._answers.feed(data)
        return answer

    async def close(self) -> None:
        if self._streams:
            self._streams[1].transport.abort()
            self._streams = None
