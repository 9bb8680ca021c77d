"""The admin port: /healthz, /readyz, /metrics and the status page."""

from functools import cached_property
from typing import TYPE_CHECKING

from aiohttp import web

from otelk8s.gateway.health import Health
from otelk8s.model.limits import Limits
from otelk8s.receivers.http_server import HttpServer

if TYPE_CHECKING:
    from otelk8s.gateway.metrics import Metrics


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
            case "/":
                return web.Response(text=self._page(), content_type="text/html", headers={"Cache-Control": "no-store"})
        return web.Response(status=404, text="try /, /healthz, /readyz or /metrics\n")

    def _page(self) -> str:
        from otelk8s.report.facts import Filters, gather
        from otelk8s.report.page import render_page

        facts = gather(self._health.activity.findings(), Filters())
        if not facts.requests:
            facts.verdict[-1] = "No slow requests have been seen."
        return "".join(render_page(facts, self._link, self._health.in_words()))
