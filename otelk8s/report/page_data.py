"""The data that a page carries for its script, which assets/scripts/data.js reads."""

import base64
import gzip
from collections.abc import Iterator, Sequence

import msgspec

from otelk8s.analysis.processes import node_of
from otelk8s.analysis.requests import Request
from otelk8s.analysis.steps import label_of
from otelk8s.model.causes import CAUSES
from otelk8s.model.text import printable
from otelk8s.model.timestamps import MILLISECOND
from otelk8s.report.facts import Facts, Json
from otelk8s.report.waterfall import request_rows

_BUNDLE = 100  # requests whose details are unpacked together, when one of them is opened
_MOST_ROWS = 500
_LONGEST_TEXT = 500


class _Summary(msgspec.Struct, array_like=True, rename="camel"):
    """What the timeline, the filters and the list need of every request. Times are in milliseconds."""

    start: int
    length: float
    name: str
    verb: str
    cause: str
    incident: str
    cluster: str
    node: str
    log: str
    user: str
    client: str
    resource: str
    namespace: str
    status: str
    url: str
    detail: str
    error: str
    trace_id: str
    audit_id: str
    failed: bool
    complete: bool


def overview_of(facts: Facts, link: str) -> str:
    return _packed(
        {
            "start": facts.start // MILLISECOND,
            "end": facts.end // MILLISECOND,
            "link": link,
            "bundleSize": _BUNDLE,
            "colours": {name: cause.colour for name, cause in CAUSES.items()},
            "incidents": [_incident(each) for each in facts.incidents],
            "columns": _Summary.__struct_encode_fields__,
            "requests": [_summary(each) for each in facts.requests],
        }
    )


def bundles_of(requests: Sequence[Request]) -> Iterator[str]:
    for first in range(0, len(requests), _BUNDLE):
        yield _packed([_details(each) for each in requests[first : first + _BUNDLE]])


def _packed(value: object) -> str:
    """Base64 holds no markup, so no log text is ever parsed as a part of the page."""
    return base64.b64encode(gzip.compress(msgspec.json.encode(value), 4, mtime=0)).decode()


def _incident(incident: Json) -> Json:
    """Without its trace ids, since each request names the incident that owns it."""
    return {key: value for key, value in incident.items() if key != "trace_ids"}


def _summary(request: Request) -> _Summary:
    return _Summary(
        start=request.start // MILLISECOND,
        length=request.duration / MILLISECOND,
        name=request.name,
        verb=request.verb,
        cause=request.cause,
        incident=request.incident,
        cluster=request.source.cluster,
        node=node_of(request.source),
        log=printable(request.source.name),
        user=request.user,
        client=request.client,
        resource=request.resource,
        namespace=request.namespace,
        status=str(request.status or ""),
        url=request.url[:_LONGEST_TEXT],
        detail=request.detail,
        error=request.error,
        trace_id=request.trace_id,
        audit_id=request.audit_id,
        failed=request.failed,
        complete=request.complete,
    )


def _details(request: Request) -> Json:
    details = request.details()
    rows = request_rows(request, details)
    latencies = sorted(details.latencies, key=lambda name: -details.latencies[name])
    return {
        "rows": [
            {
                "depth": row.depth,
                "isStep": row.is_step,
                "name": row.name,
                "offset": (row.start - request.start) / MILLISECOND,
                "length": (row.end - row.start) / MILLISECOND,
                "meaning": row.meaning,
                "error": row.error,
            }
            for row in rows[:_MOST_ROWS]
        ],
        "rowsLeftOut": len(rows[_MOST_ROWS:]),
        "latencies": [
            {"name": name, "length": details.latencies[name] / MILLISECOND, "meaning": label_of(name)}
            for name in latencies
            if details.latencies[name] >= MILLISECOND and name != "total"
        ],
        "records": [
            *details.texts,
            *(block.text for block in details.blocks),
            *(call.text for call in details.etcd_calls),
        ],
        "causeSource": request.cause_source,
        "causeMeaning": label_of(request.detail),
        "priorityLevel": request.priority_level,
    }
