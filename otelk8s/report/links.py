"""Links from a page into a trace viewer."""

import json
from urllib.parse import quote

from otelk8s.model.settings import UsageError

_TRACE_ID = "TRACE_ID"


def trace_link(jaeger_url: str, grafana_url: str) -> str:
    """A URL with TRACE_ID where the id goes."""
    for url in filter(None, (jaeger_url, grafana_url)):
        if not url.startswith(("http://", "https://")) or "@" in url:
            raise UsageError("a Jaeger or Grafana URL starts with http:// or https://, and holds no password")
    if grafana_url and not jaeger_url:
        query = {
            "refId": "A",
            "queryType": "traceql",
            "query": _TRACE_ID,
            "datasource": {"type": "tempo", "uid": "tempo"},
        }
        panes = quote(json.dumps({"a": {"datasource": "tempo", "queries": [query]}}, separators=(",", ":")))
        return f"{grafana_url.rstrip('/')}/explore?schemaVersion=1&panes={panes}"
    return jaeger_url and f"{jaeger_url.rstrip('/')}/trace/{_TRACE_ID}"
