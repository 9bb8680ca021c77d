"""Keeps, of a stream of records, what a report needs."""

import re
from collections.abc import Iterable

import msgspec

from otelk8s.analysis.requests import Request, request_of
from otelk8s.evidence import WANTED_INFO
from otelk8s.evidence.failures import Evidence, evidence_of
from otelk8s.model.records import Record
from otelk8s.model.sources import Source
from otelk8s.model.timestamps import LAST_INSTANT, SECOND

_START_UP = 30 * SECOND
_BEFORE_VERSION = 5 * SECOND  # flags are logged before the version
_MOST_DETAILED = 60_000
_MOST_EVIDENCE = 50_000
_MOST_SITES = 2_000
_VERBOSITY = re.compile(r'FLAG: --v="?(\d{1,3})')
_MINOR = re.compile(r"v1\.(\d{1,3})\b")


class Activity(msgspec.Struct):
    """What one source has shown."""

    source: Source
    first: int
    last: int
    started: int = 0
    verbosity: int | None = None
    blocks: int = 0
    is_klog: bool = False


class Repeated(msgspec.Struct):
    """The warnings or errors of one call site."""

    site: str
    severity: str
    example: str
    count: int = 0
    at_start_up: int = 0


class Findings:
    def __init__(self, since: int = 0, until: int = LAST_INSTANT) -> None:
        self.requests: list[Request] = []
        self.evidence: list[Evidence] = []
        self.warnings: dict[tuple[str, str], Repeated] = {}
        self.sources: dict[str, Activity] = {}
        self.since, self.until = since, until
        self._detailed = 0

    def add(self, source: Source, records: Iterable[Record]) -> None:
        activity = self.sources.get(source.key)
        for record in records:
            activity = activity or self.sources.setdefault(source.key, Activity(source, record.time, record.time))
            activity.source, activity.is_klog = source, activity.is_klog or bool(record.site)
            if record.block:
                activity.blocks += 1
                if record.block.root.end >= self.since and record.block.root.start <= self.until:
                    self._add_request(request_of(record, record.block, source))
            elif record.severity in ("W", "E", "F") or record.message.startswith(WANTED_INFO):
                self._note(record, activity)
            if record.time:
                activity.first, activity.last = (
                    min(activity.first or record.time, record.time),
                    max(activity.last, record.time),
                )

    def _add_request(self, request: Request) -> None:
        self.requests.append(request)
        self._detailed += 1
        if self._detailed > _MOST_DETAILED:  # the faster half keeps its summary and loses its text
            detailed = sorted((each for each in self.requests if each.packed), key=lambda each: each.duration)
            for each in detailed[: len(detailed) // 2]:
                each.packed = []
            self._detailed -= len(detailed) // 2

    def _note(self, record: Record, activity: Activity) -> None:
        in_range = self.since <= record.time <= self.until
        if verbosity := _VERBOSITY.match(record.message):
            activity.verbosity = int(verbosity[1])
        elif record.message.startswith("Version: v") and record.site:
            if (
                in_range
                and 0 < activity.first < record.time - _BEFORE_VERSION
                and activity.last <= record.time + SECOND
            ):
                self.evidence.append(
                    Evidence("restart", record.time, "the process started again", record.text, activity.source)
                )
            activity.started = record.time
        elif in_range:
            starting = 0 <= record.time - activity.started < _START_UP
            evidence = evidence_of(record, activity.source, starting=starting and not activity.blocks)
            if evidence and record.time:
                self._add_evidence(evidence)
            if record.severity != "I":
                self._count_warning(record, starting=starting and not evidence)

    def _add_evidence(self, evidence: Evidence) -> None:
        """Past the bound, a fault that logs all the time is still seen once a second."""
        if len(self.evidence) >= _MOST_EVIDENCE:
            evidence.text = ""
            recent = self.evidence[-20:]
            if any(each.detail == evidence.detail and abs(each.time - evidence.time) < SECOND for each in recent):
                return
        self.evidence.append(evidence)

    def _count_warning(self, record: Record, *, starting: bool) -> None:
        key = record.site or "(no call site)", record.severity
        if key not in self.warnings and len(self.warnings) >= _MOST_SITES:
            key = "(other call sites)", record.severity
        if key not in self.warnings:
            error = (record.attributes or {}).get("err") or (record.attributes or {}).get("error")
            example = f"{record.message}: {error}" if error and record.message != record.text else record.message
            self.warnings[key] = Repeated(*key, example.partition("\n")[0][:400])
        self.warnings[key].count += 1
        self.warnings[key].at_start_up += starting


def why_no_blocks(source: Source, verbosity: int | None) -> str:
    """Silence is health only where blocks would have been printed."""
    if "apiserver" not in source.service:
        return ""
    minor = _MINOR.match(source.version)
    needs_flag = int(minor[1]) >= 31 if minor else None
    fix = "add --v=2 to its flags"
    healthy = "so no request took over 500 ms"
    if verbosity is not None and verbosity >= 2:
        return f"kube-apiserver runs at --v={verbosity} and would print Trace blocks, {healthy}."
    if needs_flag is False:
        return f"kube-apiserver {source.version} prints Trace blocks at any verbosity, {healthy}."
    if needs_flag:
        seen = "its log shows no --v flag" if verbosity is None else f"it runs at --v={verbosity}"
        return f"kube-apiserver {source.version} prints Trace blocks only at --v=2 or higher, and {seen}: {fix}."
    return f"Either no request took over 500 ms, or this is Kubernetes 1.31 or later below --v=2: then {fix}."
