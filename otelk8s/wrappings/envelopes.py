"""JSON and logfmt around a line: runtimes, clouds, log stores and structured loggers."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import replace

from otelk8s.klog.lines import Parsed
from otelk8s.klog.syntax import MARK
from otelk8s.klog.values import read_pairs
from otelk8s.model.limits import NESTING
from otelk8s.model.sources import Source, cloudwatch_attributes, describe, with_resource
from otelk8s.model.timestamps import instant_of

Document = dict[str, Any]

BATCH_KEYS = (
    "logEvents",
    "events",
    "records",
    "entries",
    "results",
    "value",
    "hits",
    "data",
    "result",
    "streams",
    "tables",
)
LINE_KEYS = (
    "log", "message", "msg", "line", "textPayload", "MESSAGE", "Message", "@message", "log_s", "LogMessage", "Line",
    "jsonPayload.message", "body", "_raw", "content",
)  # fmt: skip
_INNER_KEYS = ("properties", "jsonPayload", "_source")
_TIME_KEYS = (
    "time", "timestamp", "@timestamp", "ts", "TimeGenerated", "TimeGenerated [UTC]", "__REALTIME_TIMESTAMP",
    "date", "Time",
)  # fmt: skip
_UTC_KEYS = frozenset({"@timestamp", "TimeGenerated", "TimeGenerated [UTC]"})
# With one of these the text is a line of output, whatever it says.
_SHIPPER_KEYS = frozenset(
    {
        "stream",
        "kubernetes",
        "logStream",
        "logStreamName",
        "ingestionTime",
        "@logStream",
        "@ptr",
        "@message",
        "resourceId",
        "_ResourceId",
    }
    | {"TimeGenerated", "insertId", "logName", "__REALTIME_TIMESTAMP", "labels"}
)
_DOCKER_KEYS = frozenset({"log", "stream", "time", "attrs"})
_SOURCE_KEYS = {
    "k8s.cluster.name": ("cluster_name", "cluster"),
    "k8s.namespace.name": ("namespace_name", "namespace", "PodNamespace"),
    "k8s.pod.name": ("pod_name", "pod", "PodName", "pod_s"),
    "k8s.container.name": ("container_name", "container", "ContainerName"),
    "k8s.node.name": ("node_name", "node", "_HOSTNAME", "compute.googleapis.com/resource_name"),
    "service.name": ("category", "Category", "component_name", "SYSLOG_IDENTIFIER", "component", "service_name"),
}
_GKE_COMPONENTS = ("apiserver", "scheduler", "controller-manager")
_AKS_CLUSTER = re.compile(r"/managedclusters/([^/]+)", re.IGNORECASE)
_LOGFMT = re.compile(r"[A-Za-z_][\w.-]{0,40}=\S")
_SEVERITIES = {
    "TRA": "D",
    "DEB": "D",
    "INF": "I",
    "NOT": "I",
    "WAR": "W",
    "ERR": "E",
    "CRI": "F",
    "FAT": "F",
    "PAN": "F",
}
_SITE = re.compile(r"\S{1,200}:\d{1,9}", re.ASCII)
_LARGEST_INTEGER = 2**63 - 1


class Opened(msgspec.Struct):
    """The line in an envelope, and what the envelope says of it."""

    text: str
    source: Source
    stamp: int
    parsed: Parsed | None = None
    final: bool = False  # the text is a record's body, to be unwrapped no further
    partial: bool = False


def read_json(text: str) -> Any:
    """None where the text is not JSON, or nests too deeply."""
    try:
        return _tame(msgspec.json.decode(text), 0)
    except (msgspec.DecodeError, RecursionError, OverflowError):
        pass
    try:  # more lenient: raw control characters, half of a surrogate pair
        return _tame(
            json.loads(json.dumps(json.loads(text, strict=False), ensure_ascii=False).encode(errors="replace")), 0
        )
    except (ValueError, RecursionError, OverflowError):
        return None


def _tame(value: Any, depth: int) -> Any:
    if depth > NESTING:
        raise OverflowError
    if isinstance(value, dict):
        return {key: item if type(item) is str else _tame(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_tame(item, depth + 1) for item in value]
    return str(value) if isinstance(value, int) and abs(value) > _LARGEST_INTEGER else value


def read_logfmt(text: str) -> Document | None:
    if not _LOGFMT.match(text):
        return None
    pairs, leftover = read_pairs(" " + text)
    return dict(pairs) if len(pairs) > 1 and not leftover.strip() else None


def events_of(value: Any, shared: Document) -> Iterator[Any]:
    """The events of a batch in any cloud's form, each with the keys that the batch holds for all."""
    if isinstance(value, list):
        if value and all(isinstance(cell, dict) and cell.keys() == {"field", "value"} for cell in value):
            yield {str(cell["field"]): cell["value"] for cell in value}  # a row of CloudWatch Logs Insights
        else:
            for item in value:
                yield from events_of(item, shared)
    elif not isinstance(value, dict):
        yield value
    elif isinstance(value.get("values"), list) and isinstance(value.get("stream"), dict):  # Loki
        rows = (row for row in value["values"] if isinstance(row, list) and len(row) > 1)
        yield from ({"labels": value["stream"], "timestamp": row[0], "line": row[1]} for row in rows)
    elif isinstance(value.get("resourceLogs"), list):
        yield from _otlp_events(value)
    elif isinstance(value.get("rows"), list) and isinstance(value.get("columns"), list):  # Log Analytics
        names = [str(column.get("name") if isinstance(column, dict) else column) for column in value["columns"]]
        yield from (dict(zip(names, row, strict=False)) for row in value["rows"] if isinstance(row, list))
    elif _line_of(value)[0] is None and (
        key := next((k for k in BATCH_KEYS if isinstance(value.get(k), list | dict)), None)
    ):
        scalars = {name: item for name, item in value.items() if isinstance(item, str)}
        yield from events_of(value[key], shared | scalars)
    else:
        yield shared | value if shared else value


def _otlp_events(request: Document) -> Iterator[Document]:
    """What the Collector's file exporter writes."""

    def under(value: Any, key: str) -> list[Document]:
        found = value.get(key) if isinstance(value, dict) else None
        return [each for each in (found if isinstance(found, list) else [found]) if isinstance(each, dict)]

    for group in under(request, "resourceLogs"):
        pairs = under(group.get("resource"), "attributes")
        labels = {str(pair.get("key")): value.get("stringValue") for pair in pairs for value in under(pair, "value")}
        for record in (record for scope in under(group, "scopeLogs") for record in under(scope, "logRecords")):
            for body in under(record, "body"):
                line = body.get("stringValue", json.dumps(body))
                yield {"labels": labels, "timestamp": record.get("timeUnixNano"), "line": line}


def _line_of(document: Document) -> tuple[str | None, str, Document]:
    """The text, its key, and the document with any inner one laid over it."""
    for key in _INNER_KEYS:
        inner = document.get(key)
        if isinstance(inner, str) and inner.startswith("{"):
            inner = read_json(inner)
        if isinstance(inner, dict):
            document = document | inner
    for key in LINE_KEYS:
        text = document.get(key)
        if isinstance(text, str):
            return text, key, document
        if key == "MESSAGE" and isinstance(text, list) and all(type(byte) is int and 0 <= byte < 256 for byte in text):
            return bytes(text).decode(errors="replace"), key, document  # how journald writes colour
    return None, "", document


def carries_a_line(event: Any) -> bool:
    if isinstance(event, str):
        return bool(MARK.search(event))
    text, _, document = _line_of(event) if isinstance(event, dict) else (None, "", {})
    return text is not None and (not _SHIPPER_KEYS.isdisjoint(document) or bool(MARK.search(text)))


def stamp_of(document: Document) -> int:
    for key in _TIME_KEYS:
        if key in document and (stamp := instant_of(document[key], assume_utc=key in _UTC_KEYS)):
            return stamp
    return 0


def open_envelope(whole: str, document: Document, source: Source, stamp: int, shapes: set[str]) -> Opened:
    """`shapes` remembers the envelopes that held klog, so that they are opened for its continuation lines too."""
    text, key, document = _line_of(document)
    stamp = stamp_of(document) or stamp
    if text is None:
        return Opened(whole, source, stamp, _parsed(document, key), final=True)
    if key == "msg" and type(document.get("ts")) in (int, float) and "level" not in document:
        return _klog_json(text, document, source, stamp)
    shape = f"{','.join(document)}|{document.get('component')}"
    mark = MARK.search(text, 0, 500)
    shipped = key != "msg" and not _SHIPPER_KEYS.isdisjoint(document)
    if not (mark or shipped or shape in shapes):
        return Opened(whole, source, stamp, _parsed(document, key), final=True)
    if mark and mark[1] and len(shapes) < 100:
        shapes.add(shape)
    source = _locate(source, document)
    if isinstance(location := document.get("sourceLocation"), dict) and not (mark and mark[1]):
        site = f"{location.get('file')}:{location.get('line')}"
        parsed = Parsed(_severity(document), site if _SITE.fullmatch(site) else "", is_klog=True)
        return Opened(text, source, stamp, parsed, final=not mark)
    from_docker = key == "log" and "stream" in document and _DOCKER_KEYS.issuperset(document)
    return Opened(text, source, stamp, partial=from_docker and not text.endswith("\n"))


def _klog_json(message: str, document: Document, source: Source, stamp: int) -> Opened:
    """`--logging-format=json` has no warnings, and marks an error by leaving out `v`."""
    parsed = _parsed(document, "msg")
    parsed.severity, parsed.is_klog = "I" if "v" in document else "E", True
    return Opened(message, source, stamp, parsed, final=not MARK.match(message))


def _severity(document: Document) -> str:
    return _SEVERITIES.get(str(document.get("level") or document.get("severity") or "")[:3].upper(), "")


def _parsed(document: Document, line_key: str) -> Parsed:
    caller = document.get("caller")
    site = caller if isinstance(caller, str) and _SITE.fullmatch(caller) else ""
    taken = (line_key, "ts", "time", "level", "caller" if site else "")
    attributes = {key: value for key, value in document.items() if key not in taken and value is not None}
    return Parsed(_severity(document), site, attributes or None)


def _locate(source: Source, document: Document) -> Source:
    labels: Document = dict(document)
    resource = document.get("resource")
    for inner in (document.get("labels"), resource.get("labels") if isinstance(resource, dict) else None):
        if isinstance(inner, dict):
            labels |= inner
    if "kubernetes" in document or "k8s.cluster.name" in document:
        source = describe(source, document)[0]
    return _located(source, tuple((key, value) for key in _LOCATING_KEYS if isinstance(value := labels.get(key), str)))


_LOCATING_KEYS = (
    *_SOURCE_KEYS,
    *(key for keys in _SOURCE_KEYS.values() for key in keys),
    *("stream", "Stream", "logGroup", "logGroupName", "@log", "logStream", "logStreamName", "@logStream"),
    *("resourceId", "_ResourceId", "ResourceId", "project_id"),
)


def _first(labels: Mapping[str, str], *keys: str) -> str:
    return next((labels[key] for key in keys if labels.get(key)), "")


@lru_cache(1024)
def _located(source: Source, pairs: tuple[tuple[str, str], ...]) -> Source:
    labels = dict(pairs)
    resource: Document = {name: _first(labels, name, *keys) for name, keys in _SOURCE_KEYS.items()}
    if labels.get("component_name") in _GKE_COMPONENTS:
        resource["service.name"] = f"kube-{labels['component_name']}"
    if "project_id" in labels:
        resource["cloud.provider"] = "gcp"
    if cluster := _AKS_CLUSTER.search(_first(labels, "resourceId", "_ResourceId", "ResourceId")):
        # Azure changes the case of a resource id from one export to the next.
        resource |= {"k8s.cluster.name": cluster[1].lower(), "cloud.provider": "azure", "cloud.platform": "azure.aks"}
    log_stream = _first(labels, "logStream", "logStreamName", "@logStream")
    resource |= cloudwatch_attributes(_first(labels, "logGroup", "logGroupName", "@log"), log_stream)
    stream = _first(labels, "stream", "Stream")
    source = replace(
        source, name=log_stream or source.name, stream=stream if stream in ("stdout", "stderr") else source.stream
    )
    return with_resource(source, resource)
