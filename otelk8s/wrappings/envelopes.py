"""JSON and logfmt around a line. `vendors` says which keys each runtime, cloud and log store uses.

A *document* is one JSON object or logfmt line. It may be a *batch* of several *events*. An event is either an
*envelope*, which holds a line of some program's output, or that program's own structured record.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec

from otelk8s.klog.grammar import MARK
from otelk8s.klog.lines import Parsed
from otelk8s.klog.values import read_pairs
from otelk8s.model.limits import NESTING
from otelk8s.model.sources import Source, describe, with_resource
from otelk8s.model.timestamps import instant_of
from otelk8s.wrappings.vendors import ENVELOPES, Document, first_of

# Shippers mix one vendor's keys with another's, so every row's keys are tried on every document.
LINE_KEYS = [key for row in ENVELOPES for key in row.line]
BATCH_KEYS = [key for row in ENVELOPES for key in row.batch]
_INNER_KEYS = [key for row in ENVELOPES for key in row.inner]
_TIME_KEYS = {key: row.times_are_utc for row in ENVELOPES for key in row.time}
_OWN_KEYS = {key for row in ENVELOPES for key in row.own}
_LABEL_KEYS = [key for row in ENVELOPES for keys in (row.locating, *row.source.values()) for key in keys]
_UNBATCHERS = [row.unbatch for row in ENVELOPES if row.unbatch]

_DOCKER_KEYS = frozenset({"log", "stream", "time", "attrs"})
_LOGFMT = re.compile(r"[A-Za-z_][\w.-]{0,40}=\S")  # level=info msg="Starting"
_SITE = re.compile(r"\S{1,200}:\d{1,9}", re.ASCII)  # etcdserver/util.go:170
# klog's letter, by the first three letters of a level's name.
_SEVERITIES = dict(TRA="D", DEB="D", INF="I", NOT="I", WAR="W", ERR="E", CRI="F", FAT="F", PAN="F")  # noqa: C408
_LARGEST_INTEGER = 2**63 - 1
_MOST_SHAPES = 100


class Opened(msgspec.Struct):
    """The line in an envelope, and what the envelope says of it."""

    text: str
    source: Source
    stamp: int
    parsed: Parsed | None = None
    final: bool = False  # the text is a record's body, to be unwrapped no further
    partial: bool = False  # Docker cut the line, and its rest is in the next envelope


def read_json(text: str) -> Any:
    """None where the text is not JSON, or nests too deeply."""
    try:
        return _fit_for_otlp(msgspec.json.decode(text), 0)
    except (ValueError, RecursionError):
        return None


def _fit_for_otlp(value: Any, depth: int) -> Any:
    """OTLP has no integer past 64 bits, so such a number becomes text."""
    if depth > NESTING:
        raise RecursionError
    if isinstance(value, dict):
        return {key: item if type(item) is str else _fit_for_otlp(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_fit_for_otlp(item, depth + 1) for item in value]
    return str(value) if isinstance(value, int) and abs(value) > _LARGEST_INTEGER else value


def read_logfmt(text: str) -> Document | None:
    if not _LOGFMT.match(text):
        return None
    pairs, leftover = read_pairs(" " + text)
    return dict(pairs) if len(pairs) > 1 and not leftover.strip() else None


def events_of(value: Any, shared: Document) -> Iterator[Any]:
    """The events of a batch, each with the keys that the batch holds for all. Any other value is its own event."""
    key = _batch_key(value) if isinstance(value, dict) else ""
    if not key and not isinstance(value, list):
        yield shared | value if shared and isinstance(value, dict) else value
    elif events := [event for unbatch in _UNBATCHERS for event in unbatch(value)]:
        yield from events
    elif key:
        yield from events_of(value[key], shared | {name: item for name, item in value.items() if isinstance(item, str)})
    else:
        for item in value:
            yield from events_of(item, shared)


def _batch_key(document: Document) -> str:
    """The key that holds a batch's events. A document with a line of its own is no batch."""
    for key in filter(document.__contains__, BATCH_KEYS):
        if isinstance(document[key], list | dict) and not _find_line(document)[0]:
            return key
    return ""


def _find_line(document: Document) -> tuple[str, Document]:
    """The key that holds the line, if any does, and the document with any inner one laid over it."""
    for key in _INNER_KEYS:
        inner = document.get(key)
        if isinstance(inner, str) and inner.startswith("{"):
            inner = read_json(inner)
        if isinstance(inner, dict):
            document = document | inner
    text = document.get("MESSAGE")  # journald writes a line that has colour as a list of bytes
    if isinstance(text, list) and all(type(byte) is int and 0 <= byte < 256 for byte in text):
        document = document | {"MESSAGE": bytes(text).decode(errors="replace")}
    return next((key for key in LINE_KEYS if isinstance(document.get(key), str)), ""), document


def carries_a_line(event: Any) -> bool:
    if isinstance(event, str):
        return bool(MARK.search(event))
    key, document = _find_line(event if isinstance(event, dict) else {})
    return bool(key and (not _OWN_KEYS.isdisjoint(document) or MARK.search(document[key])))


def _stamp_of(document: Document) -> int:
    for key, is_utc in _TIME_KEYS.items():
        if key in document and (stamp := instant_of(document[key], assume_utc=is_utc)):
            return stamp
    return 0


def open_envelope(whole: str, document: Document, source: Source, stamp: int, shapes: set[str]) -> Opened:
    """The line in an event, or the event as a record of its own. `whole` is its text.

    An envelope of no known vendor is told by the klog text inside it. `shapes` remembers the keys of those, so that
    they are opened for a record's further lines too.
    """
    key, document = _find_line(document)
    stamp = _stamp_of(document) or stamp
    text = document[key] if key else ""
    if key == "msg" and type(document.get("ts")) in (int, float) and "level" not in document:
        return _klog_json(text, document, source, stamp)
    shape = f"{','.join(document)}|{document.get('component')}"
    mark = MARK.search(text, 0, 500)
    has_header = bool(mark and mark[1])
    of_a_vendor = key != "msg" and not _OWN_KEYS.isdisjoint(document)
    if not key or not (mark or of_a_vendor or shape in shapes):
        return Opened(whole, source, stamp, _parsed(document, key), final=True)
    if has_header and len(shapes) < _MOST_SHAPES:
        shapes.add(shape)
    source = _locate(source, document)
    if isinstance(location := document.get("sourceLocation"), dict) and not has_header:  # GKE took the header off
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
    """The source that an envelope's own keys, its `labels` and its resource's `labels` name."""
    labels = dict(document)
    resource = document.get("resource")
    for inner in (document.get("labels"), resource.get("labels") if isinstance(resource, dict) else None):
        if isinstance(inner, dict):
            labels |= inner
    if "kubernetes" in document or "k8s.cluster.name" in document:
        source, _ = describe(source, document)
    return _located(source, tuple((key, labels[key]) for key in _LABEL_KEYS if isinstance(labels.get(key), str)))


@lru_cache(1024)
def _located(source: Source, pairs: tuple[tuple[str, str], ...]) -> Source:
    labels = dict(pairs)
    resource: Document = {}
    for row in ENVELOPES:
        for name, keys in row.source.items():
            resource[name] = resource.get(name) or first_of(labels, keys)
    source = with_resource(source, resource)
    for row in ENVELOPES:
        source = row.locate(source, labels) if row.locate else source
    return source
