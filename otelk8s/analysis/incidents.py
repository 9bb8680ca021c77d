"""Slow requests and telling records that are close in time and share a cause, as incidents."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

import msgspec

from otelk8s.analysis.requests import Request
from otelk8s.evidence.failures import Evidence
from otelk8s.model.timestamps import MINUTE, SECOND

GAP = 5 * SECOND
_RECORD_GAP = MINUTE  # a fault that only logs shows less often than one that slows every request
_FEWEST_WEAK_RECORDS = 3


class Incident(msgspec.Struct):
    cause: str
    cluster: str
    start: int
    end: int
    requests: list[Request] = []
    evidence: list[Evidence] = []
    unexplained: int = 0  # requests that were slow at the same time, and do not show why

    @property
    def details(self) -> list[str]:
        """What shows the cause, the commonest first."""
        own = (request.detail for request in self.requests if request.cause == self.cause)
        return [
            detail for detail, _ in Counter([*own, *(each.detail for each in self.evidence)]).most_common() if detail
        ]

    def absorb(self, other: "Incident") -> None:
        self.start, self.end = min(self.start, other.start), max(self.end, other.end)
        self.requests += other.requests
        self.evidence += other.evidence


class _Timeline:
    """Incidents, searchable by time."""

    def __init__(self, incidents: Iterable[Incident]) -> None:
        self._incidents = sorted(incidents, key=lambda each: each.start)
        self._starts = [each.start for each in self._incidents]
        self._reach = list(accumulate((each.end for each in self._incidents), max))

    def overlapping(self, start: int, end: int) -> Incident | None:
        near = self._incidents[bisect_left(self._reach, start) : bisect_right(self._starts, end)]
        best = max(near, key=lambda each: min(each.end, end) - max(each.start, start), default=None)
        return best if best and best.end >= start else None


def find_incidents(requests: Sequence[Request], evidence: Sequence[Evidence]) -> list[Incident]:
    singles: dict[str, dict[str, list[Incident]]] = defaultdict(lambda: defaultdict(list))
    for request in requests:
        cluster = request.source.cluster
        singles[cluster][request.cause].append(Incident(request.cause, cluster, request.start, request.end, [request]))
    for each in evidence:
        cluster = each.source.cluster
        singles[cluster][each.cause].append(Incident(each.cause, cluster, each.time, each.time, evidence=[each]))
    found = [incident for by_cause in singles.values() for incident in _of_one_cluster(by_cause)]
    return sorted(found, key=lambda incident: (incident.start, incident.cause))


def _of_one_cluster(singles: dict[str, list[Incident]]) -> list[Incident]:
    unknown = singles.pop("unknown", [])
    by_cause = {cause: _join(each) for cause, each in singles.items()}
    _fold_responses(by_cause)
    incidents = [incident for each in by_cause.values() for incident in each]
    slowing = _Timeline(incident for incident in incidents if incident.requests)
    incidents = [incident for incident in incidents if not _is_only_an_echo(incident, slowing)]
    timeline = _Timeline(incidents)
    alone = []
    for single in unknown:
        if incident := timeline.overlapping(single.start, single.end):
            incident.unexplained += 1
        else:
            alone.append(single)
    return incidents + _join(alone)


def _join(incidents: Iterable[Incident]) -> list[Incident]:
    joined: list[Incident] = []
    for incident in sorted(incidents, key=lambda each: each.start):
        if joined and incident.start - joined[-1].end <= GAP:
            joined[-1].absorb(incident)
        else:
            joined.append(incident)
    merged: list[Incident] = []
    for incident in joined:
        last = merged[-1] if merged else None
        only_records = last and not last.requests and not incident.requests and incident.start - last.end <= _RECORD_GAP
        if last and only_records and last.evidence[-1].detail == incident.evidence[0].detail:
            last.absorb(incident)
        else:
            merged.append(incident)
    return merged


def _fold_responses(by_cause: dict[str, list[Incident]]) -> None:
    """A slow response is a slow reader or slow encoding, where a request beside it shows which."""
    divided = _Timeline([*by_cause.get("client", ()), *by_cause.get("serialization", ())])
    left = []
    for incident in by_cause.get("response", ()):
        # Large lists are often read one after another, with a moment between them.
        if host := divided.overlapping(incident.start - SECOND, incident.end + SECOND):
            host.absorb(incident)
        else:
            left.append(incident)
    by_cause["response"] = left
    for cause in ("client", "serialization"):
        by_cause[cause] = _join(by_cause.get(cause, ()))


def _is_only_an_echo(incident: Incident, slowing: _Timeline) -> bool:
    """A request that spent its deadline elsewhere still fails in the etcd client."""
    if incident.requests or not all(each.weak for each in incident.evidence):
        return False
    return len(incident.evidence) < _FEWEST_WEAK_RECORDS or bool(
        slowing.overlapping(incident.start - SECOND, incident.end)
    )
