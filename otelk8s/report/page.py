"""The report as one self-contained page."""

import base64
import gzip
from collections.abc import Iterator
from hashlib import sha256
from importlib.resources import files
from typing import Any

import jinja2
import msgspec

from otelk8s.analysis.processes import node_of
from otelk8s.analysis.requests import Request
from otelk8s.model.causes import CAUSES
from otelk8s.model.text import counted, duration, printable
from otelk8s.model.timestamps import MILLISECOND, rfc3339
from otelk8s.report.facts import CAVEAT, Facts
from otelk8s.report.waterfall import rows_of

_BUNDLE = 500  # requests whose details are unpacked together, when one of them is opened
_MOST_INCIDENTS = 300
_MOST_ROWS = 500


def _asset(name: str) -> str:
    return (files("otelk8s.report") / "assets" / name).read_text(encoding="utf-8")


def _cause_colours() -> str:
    return "".join(
        f':root {{ --{name}: {cause.colour} }} [data-cause="{name}"] {{ --cause: {cause.colour} }}\n'
        for name, cause in CAUSES.items()
    )


def _packed(value: Any) -> str:
    """Base64 holds no markup, so no log text is ever parsed as a part of the page."""
    return base64.b64encode(gzip.compress(msgspec.json.encode(value), 4, mtime=0)).decode()


def _summary(request: Request) -> list[Any]:
    start, length = request.start // MILLISECOND, request.duration // MILLISECOND
    return [
        start,
        length,
        request.cause,
        request.name,
        request.client,
        request.url[:300],
        request.trace_id,
        request.audit_id,
        node_of(request.source),
        request.detail,
        int(bool(request.error)),
        int(request.complete),
    ]


def _details(request: Request) -> list[Any]:
    blocks = request.blocks()
    rows = [
        [
            *row[:3],
            (row.start - request.start) / MILLISECOND,
            (row.end - row.start) / MILLISECOND,
            row.meaning,
            row.error,
        ]
        for _, root in blocks
        for row in rows_of(root)
    ]
    return [rows[:_MOST_ROWS], "\n".join(text for text, _ in blocks)]


def render_page(facts: Facts, link: str, health: dict[str, Any] | None = None) -> Iterator[str]:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "milliseconds": lambda value: duration(value * MILLISECOND),
        "moment": lambda value: (value if isinstance(value, str) else rfc3339(value))[:19].replace("T", " "),
        "counted": counted,
    }
    requests, script = facts.requests, _asset("page.js")
    largest = sorted(facts.incidents, key=lambda each: -each["requests"])[:_MOST_INCIDENTS]
    spans = [[each["start"], each["end"], each["cause"]] for each in facts.incidents]
    overview = {
        "start": facts.start // MILLISECOND,
        "end": facts.end // MILLISECOND,
        "link": link,
        "bundle": _BUNDLE,
        "spans": spans,
    }
    present = {request.cause for request in requests} | {each["cause"] for each in facts.incidents}
    return environment.from_string(_asset("page.html")).generate(
        facts=facts,
        incidents=sorted(largest, key=lambda each: each["start"]),
        causes=[cause for cause in CAUSES if cause in present],
        caveat=CAVEAT,
        health=health,
        style=_asset("page.css") + _cause_colours(),
        script=script,
        script_hash=base64.b64encode(sha256(script.encode()).digest()).decode(),
        overview=_packed(overview | {"requests": [_summary(request) for request in requests]}),
        bundles=(
            _packed([_details(each) for each in requests[at : at + _BUNDLE]]) for at in range(0, len(requests), _BUNDLE)
        ),
    )
