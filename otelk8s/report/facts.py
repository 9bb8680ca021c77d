"""The facts of a report. The terminal, the page and the JSON all show these."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import msgspec

from otelk8s.analysis.findings import Activity, Findings, Repeated, why_no_blocks
from otelk8s.analysis.incidents import Incident, find_incidents
from otelk8s.analysis.requests import Request, join_requests, node_of
from otelk8s.analysis.steps import label_of
from otelk8s.model.causes import CAUSES
from otelk8s.model.text import counted, duration
from otelk8s.model.timestamps import MILLISECOND, MINUTE, rfc3339

Json = dict[str, Any]
SCHEMA_VERSION = 1
CAVEAT = "The log holds only the slow requests (over 500 ms), and none of their time in authentication or queues."

_TOP = 10
_MOST_DETAILS = 10
_MOST_TRACE_IDS = 1000


class Filters(msgspec.Struct, frozen=True):
    min_duration: int = 0
    resource: str = ""
    audit_id: str = ""

    def passes(self, request: Request) -> bool:
        resource = self.resource.lower()
        return (
            request.duration >= self.min_duration
            and resource in ("", request.resource.lower(), request.resource.lower().partition(".")[0])
            and self.audit_id.lower() in ("", request.audit_id.lower(), request.trace_id)
        )


class Facts(msgspec.Struct):
    verdict: list[str]
    start: int
    end: int
    requests: list[Request]  # by their start
    incidents: list[Json]
    clients: list[Json]
    resources: list[Json]
    warnings: list[Repeated]
    sources: list[str]

    def slowest(self, count: int) -> list[Request]:
        return sorted(self.requests, key=lambda request: -request.duration)[:count]


def gather(findings: Findings, filters: Filters) -> Facts:
    requests = [request for request in join_requests(findings.requests) if filters.passes(request)]
    incidents = find_incidents(requests, findings.evidence)
    if filters != Filters():
        incidents = [incident for incident in incidents if incident.requests]
    active = [each for each in findings.sources.values() if each.first and (each.is_klog or each.blocks)]
    start = max(findings.since, min([each.first for each in active] + [each.start for each in requests[:1]], default=0))
    end = min(findings.until, max((each.last for each in active), default=0))
    filtered = filters != Filters() or any(each.blocks for each in active)
    return Facts(
        verdict=_verdict(requests, incidents, active, filtered=filtered),
        start=min(start, end),
        end=end,
        requests=requests,
        incidents=[_incident(incident, active) for incident in incidents],
        clients=_top((request.client, request) for request in requests),
        resources=_top((request.resource, request) for request in requests),
        warnings=sorted(findings.warnings.values(), key=lambda each: (each.at_start_up - each.count, -each.count)),
        sources=sorted({" ".join(filter(None, (each.source.label, each.source.version))) for each in active}),
    )


def _verdict(
    requests: list[Request], incidents: list[Incident], active: list[Activity], *, filtered: bool
) -> list[str]:
    by_cause: dict[str, list[Incident]] = {}
    for incident in incidents:
        by_cause.setdefault(incident.cause, []).append(incident)

    def weight(cause: str) -> tuple[bool, int]:
        group = by_cause[cause]
        return cause != "unknown", sum(len(each.requests) for each in group) + sum(
            len(each.evidence) for each in group
        ) // 4

    lines = [_finding(cause, by_cause[cause], len(requests)) for cause in sorted(by_cause, key=weight, reverse=True)]
    if not requests:
        reasons = dict.fromkeys(why_no_blocks(each.source, each.verbosity) for each in active)
        why = "" if filtered else " ".join(list(filter(None, reasons))[:3])
        lines.append(
            "No slow request matches the filters." if filtered else f"No slow requests in this log. {why}".strip()
        )
    return lines


def _finding(cause: str, incidents: list[Incident], total: int) -> str:
    wording = CAUSES.get(cause, CAUSES["unknown"])
    hit = [request for incident in incidents for request in incident.requests]
    records = sum(len(incident.evidence) for incident in incidents)
    title = wording.one if len(incidents) == 1 else f"recurring {wording.many}" if len(incidents) > 2 else wording.many
    text = (
        f"{title if title.startswith('etcd') else title[0].upper() + title[1:]}: {counted(len(incidents), 'incident')}"
    )
    if hit:
        worst = duration(max(each.duration for each in hit))
        text += f", {len(hit):,} of {counted(total, 'slow request')}, the worst {worst}"
    if records and cause != "restart":
        text += f", {counted(records, 'error')} logged"
    if cause == "webhook":
        names = list(dict.fromkeys(name for incident in incidents for name in incident.details))
        text += f" ({', '.join(names[:3])}{f' and {len(names) - 3} more' if len(names) > 3 else ''})"
    return text + "."


def _incident(incident: Incident, active: list[Activity]) -> Json:
    requests = sorted(incident.requests, key=lambda request: -request.duration)
    sources = {each.source for each in requests} | {each.source for each in incident.evidence}
    nodes = sorted({node_of(source) for source in sources})
    services = {source.service for source in sources}
    peers = {
        node_of(each.source)
        for each in active
        if each.source.cluster == incident.cluster and each.source.service in services
        if each.first - 10 * MINUTE <= incident.end and incident.start <= each.last + 10 * MINUTE
    }.union(nodes)
    if len(peers) == 1 and nodes == [next(iter(sources)).name]:
        nodes = []  # a lone file's name is no node
    details = incident.details
    steps = Counter(request.detail for request in requests if request.detail)
    records = Counter(each.detail for each in incident.evidence)
    examples = {each.detail: each.text for each in reversed(incident.evidence) if each.text}
    return {
        "cause": incident.cause,
        "title": CAUSES.get(incident.cause, CAUSES["unknown"]).one,
        "start": rfc3339(incident.start),
        "end": rfc3339(incident.end),
        "duration_ms": (incident.end - incident.start) // MILLISECOND,
        "detail": ", ".join(details[:_MOST_DETAILS]),
        "requests": len(requests),
        "failed_requests": sum(bool(request.error) for request in requests),
        "unexplained_requests": incident.unexplained,
        "slowest_ms": requests[0].duration // MILLISECOND if requests else 0,
        "cluster": incident.cluster,
        "nodes": nodes,
        "spread": _spread(len(nodes), len(peers)),
        "trace_ids": list(dict.fromkeys(request.trace_id for request in requests[:_MOST_TRACE_IDS])),
        "evidence": [
            *(
                {"kind": "step", "what": name, "count": count, "text": label_of(name)}
                for name, count in steps.most_common(5)
            ),
            *(
                {"kind": "record", "what": name, "count": n, "text": examples.get(name, "")}
                for name, n in records.most_common(5)
            ),
        ],
        "resources": _commonest(request.resource for request in requests),
        "verbs": _commonest(request.verb for request in requests),
        "clients": _commonest(request.client for request in requests),
        "next_check": CAUSES.get(incident.cause, CAUSES["unknown"]).next_check,
    }


def _spread(hit: int, known: int) -> str:
    if known < 2:
        return ""
    return f"all {known} nodes" if hit == known else f"one of {known} nodes" if hit == 1 else f"{hit} of {known} nodes"


def _commonest(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(filter(None, names)).most_common(5))


def _top(keyed: Iterable[tuple[str, Request]]) -> list[Json]:
    durations: dict[str, list[int]] = {}
    for name, request in keyed:
        if name:
            durations.setdefault(name, []).append(request.duration)
    ranked = sorted(durations.items(), key=lambda item: (-len(item[1]), item[0]))[:_TOP]
    return [{"name": name, "requests": len(each), "slowest_ms": max(each) // MILLISECOND} for name, each in ranked]


def request_json(request: Request) -> Json:
    return {
        "name": request.name,
        "start": rfc3339(request.start),
        "duration_ms": request.duration / MILLISECOND,
        "cause": request.cause,
        "detail": request.detail,
        "verb": request.verb,
        "resource": request.resource,
        "url": request.url,
        "client": request.client,
        "error": request.error,
        "complete": request.complete,
        "audit_id": request.audit_id,
        "trace_id": request.trace_id,
        "cluster": request.source.cluster,
        "node": node_of(request.source),
    }


def summary_json(facts: Facts) -> Json:
    """All but the requests, which may be too many to hold twice."""
    return {
        "schema_version": SCHEMA_VERSION,
        "verdict": facts.verdict,
        "caveat": CAVEAT,
        "start": rfc3339(facts.start) if facts.end else None,
        "end": rfc3339(facts.end) if facts.end else None,
        "sources": facts.sources,
        "incidents": facts.incidents,
        "top_clients": facts.clients,
        "top_resources": facts.resources,
        "warnings": msgspec.to_builtins(facts.warnings),
    }
