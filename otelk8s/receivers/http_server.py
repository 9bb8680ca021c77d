"""An aiohttp server with a bound on its connections and on how long they may sit idle."""

import asyncio
import logging
import ssl
import time
from collections.abc import Awaitable, Callable
from typing import cast

from aiohttp import web

from otelk8s.model.limits import Limits, Refused
from otelk8s.model.telemetry import Telemetry

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

# aiohttp logs a traceback for each request that is not HTTP, with its headers.
_SILENT = logging.Logger("otelk8s.http", logging.CRITICAL)


class HttpServer:
    def __init__(
        self, name: str, handler: Handler, limits: Limits, telemetry: Telemetry, tls: ssl.SSLContext | None = None
    ) -> None:
        self._name = name
        self._handler = handler
        self._limits = limits
        self._telemetry = telemetry
        self._tls = tls
        self._active: dict[int, float] = {}

    async def start(self, host: str, port: int) -> int:
        application = web.Application()
        application.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(
            application, shutdown_timeout=0.5, access_log=None, auto_decompress=False, logger=_SILENT, lingering_time=1
        )
        await self._runner.setup()
        self._server = cast("web.Server", self._runner.server)
        loop = asyncio.get_running_loop()
        self._listener = await loop.create_server(self._connect, host, port, ssl=self._tls, backlog=1024)
        self._sweeper = loop.create_task(self._sweep())
        return int(self._listener.sockets[0].getsockname()[1])

    async def stop(self) -> None:
        self._listener.close()
        self._sweeper.cancel()
        await self._runner.cleanup()

    def _connect(self) -> asyncio.BaseProtocol:
        if len(self._server.connections) >= self._limits.connections:
            return _TurnedAway(
                lambda peer: self._telemetry.refused(
                    self._name, peer, Refused.past("connections", self._limits.connections)
                )
            )
        connection = self._server()
        self._active[id(connection)] = time.monotonic()
        return connection

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        self._active[id(request.protocol)] = time.monotonic()
        try:
            return await self._handler(request)
        except ConnectionError:
            raise
        except Exception as error:
            self._telemetry.warn(("bug", self._name), f"{self._name}: a request failed with {error!r}")
            raise

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(self._limits.idle_seconds / 4)
            now = time.monotonic()
            connections = self._server.connections
            self._active = {id(connection): self._active.get(id(connection), now) for connection in connections}
            for connection in connections:
                if now - self._active[id(connection)] > self._limits.idle_seconds:
                    connection.force_close()


class _TurnedAway(asyncio.Protocol):
    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._report(str((transport.get_extra_info("peername") or ["an unknown peer"])[0]))
        transport.close()
