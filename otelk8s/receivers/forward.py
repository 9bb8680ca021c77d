"""The Forward receiver: connections, the shared-key handshake, acks and heartbeats."""

import asyncio
import contextlib
import hmac
import math
import os
import ssl
from collections.abc import Callable
from itertools import groupby
from typing import Any, cast

import msgpack

from otelk8s.model.forward import digest
from otelk8s.model.limits import Busy, Refused
from otelk8s.model.receivers import ForwardReceiver
from otelk8s.receivers.budget import Holding
from otelk8s.receivers.context import Context, server_context
from otelk8s.receivers.forward_entries import read_chunk
from otelk8s.receivers.forward_frames import Frame, Framer
from otelk8s.receivers.forward_modes import Message, read_message

_NAME = "forward"
_HOSTNAME = b"otelk8s"
_SCRATCH = memoryview(bytearray(512 * 1024))  # shared: it is emptied before the loop reads again
_SMALL_READ = 16 * 1024
_PAUSE_SECONDS = 0.25
_HANDSHAKE_SECONDS = 10
_LONGEST_PING = 4096
_MERGED_BYTES = 1024 * 1024
_UNREAD_ACK_BYTES = 1024 * 1024


class ForwardServer:
    def __init__(self, settings: ForwardReceiver, context: Context) -> None:
        self.shared_key = settings.shared_key
        self.context = context
        self.tls = server_context(settings.tls, _NAME)
        self.tasks: set[asyncio.Task[None]] = set()
        self._closers: list[Callable[[], None]] = []

    async def start(self, host: str, port: int) -> int:
        loop = asyncio.get_running_loop()
        server = await loop.create_server(lambda: _Connection(self), host, port, backlog=1024)
        self._closers.append(server.close)
        port = int(server.sockets[0].getsockname()[1])
        with contextlib.suppress(OSError):  # only Fluentd's UDP heartbeat needs it
            datagrams, _ = await loop.create_datagram_endpoint(_Heartbeats, (host, port))
            self._closers.append(datagrams.close)
        return port

    async def stop(self) -> None:
        for close in self._closers:
            close()
        await asyncio.sleep(0.05)  # lets what is stored be acknowledged
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)


class _Heartbeats(asyncio.DatagramProtocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast("asyncio.DatagramTransport", transport)

    def datagram_received(self, data: bytes, addr: tuple[Any, ...]) -> None:
        if len(data) <= 1:
            self._transport.sendto(b"\0", addr)


class _Connection(asyncio.BufferedProtocol):
    """Starts on a message only when asked to, and goes on only while the budget has room."""

    def __init__(self, server: ForwardServer) -> None:
        self._server = server
        self._context = server.context
        self._framer = Framer(server.context.limits.message_bytes)
        self._holding = Holding(self._evict)
        self._news = asyncio.Event()
        self._closed = self._evicted = self._ready = False
        self._watched = False  # the reading task will soon look at a begun message by itself
        self._resends = True  # until it sends a chunk that asks for no ack
        self._peer = "an unknown peer"

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast("asyncio.Transport", transport)
        self._transport.pause_reading()
        if address := transport.get_extra_info("peername"):
            self._peer = f"{address[0]}:{address[1]}"
        task = asyncio.get_running_loop().create_task(self._run())
        self._server.tasks.add(task)
        task.add_done_callback(self._server.tasks.discard)

    def get_buffer(self, sizehint: int) -> memoryview:
        return _SCRATCH if self._context.budget.may_read_much(self._holding) else _SCRATCH[:_SMALL_READ]

    def buffer_updated(self, nbytes: int) -> None:
        self._framer.feed(_SCRATCH[:nbytes])
        self._context.budget.add(self._holding, nbytes)
        if self._watched and self._context.budget.has_room and self._framer.wants_more():
            return  # a large message comes in many reads, and waking for each is wasted
        if self._ready:
            self._transport.pause_reading()
        self._news.set()

    def eof_received(self) -> bool:
        """A sender that has shut its side may still wait for acks."""
        self.connection_lost(None)
        return not self._server.tls

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed = True
        self._news.set()

    def _evict(self) -> None:
        self._evicted = True
        self._news.set()

    async def _run(self) -> None:
        context = self._context
        try:
            if len(self._server.tasks) > context.limits.connections:
                raise Refused.past("connections", context.limits.connections)
            await self._greet()
            while frames := await self._frames(context.limits.idle_seconds):
                await self._take(frames)
        except Refused as refusal:
            context.telemetry.refused(_NAME, self._peer, refusal)
        except Busy as why:
            context.telemetry.pushed_back(_NAME, self._peer, why)  # closing is how Forward says "not now"
        finally:
            context.budget.release(self._holding)
            self._framer = Framer(0)
            if self._transport.get_write_buffer_size():
                self._transport.abort()
            self._transport.close()

    async def _greet(self) -> None:
        if context := self._server.tls:
            try:
                secured = await asyncio.get_running_loop().start_tls(
                    self._transport, self, context, server_side=True, ssl_handshake_timeout=_HANDSHAKE_SECONDS
                )
            except ssl.SSLError as error:
                raise Refused("tls", f"its TLS handshake failed ({error.reason})") from None
            except OSError:
                secured = None
            self._transport, self._closed = secured or self._transport, self._closed or not secured
        self._ready = True
        if self._server.shared_key and not self._closed:
            await self._shake_hands(self._server.shared_key)

    async def _shake_hands(self, key: str) -> None:
        nonce = os.urandom(16)
        self._transport.write(msgpack.packb(["HELO", {"nonce": nonce, "auth": b"", "keepalive": True}]))
        self._framer.limit = _LONGEST_PING
        try:
            frames = await self._frames(_HANDSHAKE_SECONDS, most=1)
            if not frames:
                return
            ping = [msgpack.unpackb(element, raw=True) for element in frames[0]]
        except (Refused, ValueError):
            ping = None
        match ping:
            case [b"PING", bytes(host), bytes(salt), bytes(proof), *_] if hmac.compare_digest(
                proof, digest(salt, host, nonce, key)
            ):
                self._transport.write(
                    msgpack.packb(["PONG", True, "", "otelk8s", digest(salt, _HOSTNAME, nonce, key).decode()])
                )
                self._framer.limit = self._context.limits.message_bytes
            case _:
                self._transport.write(msgpack.packb(["PONG", False, "shared_key mismatch", "", ""]))
                raise Refused("unauthenticated", "its shared_key is missing or wrong")

    async def _frames(self, patience: float, most: float = math.inf) -> list[Frame]:
        """Whole messages, at least one; none once the connection has ended."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + patience
        frames: list[Frame] = []
        paused = False
        while True:
            self._news.clear()
            try:
                while len(frames) < most and (frame := self._framer.next_frame()) is not None:
                    frames.append(frame)
            except Refused:
                if not frames:  # else it is met again, once the good messages before it are stored
                    raise
            if frames:
                return frames
            if self._evicted:
                raise Busy("its message stalled while others waited for limits.in_flight_bytes")
            if self._closed or loop.time() >= deadline:
                if self._framer.pending:
                    self._framer.check_lengths()
                    if self._closed:
                        raise Refused("malformed", "it closed mid-message")
                    raise Refused.past("idle_seconds", patience)
                return []
            try:
                await self._context.budget.room(self._holding)
            except Busy:
                if self._resends:
                    raise
                deadline = loop.time() + patience
                continue
            self._transport.resume_reading()
            soon = self._watched = bool(self._framer.pending) and not paused
            timer = loop.call_at(min(deadline, loop.time() + _PAUSE_SECONDS) if soon else deadline, self._news.set)
            before = self._framer.pending
            await self._news.wait()
            timer.cancel()
            self._watched = False
            if paused := self._framer.pending == before:
                self._framer.check_lengths()

    async def _take(self, frames: list[Frame]) -> None:
        self._holding.reading = False
        messages: list[Message] = []
        size = 0
        try:
            while frames:
                if message := read_message(frames.pop(0), self._context.limits):
                    messages.append(message)
                    size += len(message.entries)
                if size > _MERGED_BYTES:
                    ready, messages, size = messages, [], 0
                    await self._store(ready)
        except Refused:
            await self._store(messages)
            raise
        await self._store(messages)
        self._holding.reading = True
        self._context.budget.release(self._holding, keep=self._framer.pending)

    async def _store(self, messages: list[Message]) -> None:
        context = self._context
        acks = [message.chunk for message in messages if message.chunk is not None]
        logs = _merged([message for message in messages if message.is_logs])
        if skipped := sum(not message.is_logs for message in messages):
            context.telemetry.counts["refused", _NAME, "not_logs"] += skipped
        chunks = [read_chunk(message, context.line_keys, context.returned_prefixes) for message in logs]
        if chunks:
            # A sender that asks for no ack will not send again, so it is made to wait instead.
            self._resends = bool(acks)
            await context.submit(_NAME, chunks, 0 if acks else math.inf)
        for chunk in acks:
            if not self._transport.is_closing():
                self._transport.write(msgpack.packb({"ack": chunk}, use_bin_type=False))
        if self._transport.get_write_buffer_size() > _UNREAD_ACK_BYTES:
            raise Refused("malformed", "it asks for acks and does not read them")


def _merged(messages: list[Message]) -> list[Message]:
    """Message mode sends a record at a time. Those of one tag that ask for no ack are read as one chunk."""
    merged = []
    for tag, alike in groupby(messages, lambda each: each.count == 1 and each.chunk is None and each.tag):
        group = list(alike)
        merged += [Message(tag, b"".join(each.entries for each in group), len(group))] if tag else group
    return merged
