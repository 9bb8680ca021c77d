"""The admin port: /healthz, /readyz, /metrics, the status page and /status.json."""

import asyncio
import importlib
from functools import cached_property
from typing import TYPE_CHECKING

from aiohttp import web

from otelk8s.gateway.health import Health
from otelk8s.model.limits import Limits
from otelk8s.receivers.http_server import HttpServer

if TYPE_CHECKING:
    from otelk8s.gateway.metrics import Metrics
    from otelk8s.gateway.status_page import StatusPage

_UNCACHED = {"Cache-Control": "no-store"}


class AdminServer(HttpServer):
    """The page's and the metrics' libraries are loaded when first asked for, to keep an unwatched sidecar small."""

    def __init__(self, health: Health, link: str, limits: Limits) -> None:
        super().__init__("admin", self._answer, limits, health.activity.telemetry)
        self.ready = False
        self._health = health
        self._link = link

    @cached_property
    def metrics(self) -> "Metrics":
        from otelk8s.gateway.metrics import Metrics

        return Metrics(self._health.activity, self._health.gauges)

    @cached_property
    def _status_page(self) -> "StatusPage":
        from otelk8s.gateway.status_page import StatusPage

        return StatusPage(self._health, self._link)

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method not in ("GET", "HEAD"):
            return web.Response(status=405, text="use GET\n")
        match request.path:
            case "/healthz":
                return web.Response(text="ok\n")
            case "/readyz":
                return web.Response(text="ready\n") if self.ready else web.Response(status=503, text="not ready\n")
            case "/metrics":
                body, content_type = self.metrics.exposition(request.headers.get("Accept", ""))
                return web.Response(body=body, headers={"Content-Type": content_type})
            case "/" | "/status.json":
                return await self._status(request)
        return web.Response(status=404, text="try /, /status.json, /healthz, /readyz or /metrics\n")

    async def _status(self, request: web.BaseRequest) -> web.Response:
        await asyncio.to_thread(importlib.import_module, "otelk8s.gateway.status_page")  # slow, the first time
        with_report = request.query.get("part") != "pipeline"
        if request.path == "/":
            page = await self._status_page.html(ready=self.ready, with_report=with_report)
            return web.Response(text=page, content_type="text/html", headers=_UNCACHED)
        facts = await self._status_page.json(ready=self.ready, with_report=with_report)
        return web.Response(body=facts, content_type="application/json", headers=_UNCACHED)
