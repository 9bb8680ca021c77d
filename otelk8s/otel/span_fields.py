"""The name, kind and printed fields of traces that have the same name and keys, encoded a column at a time."""

from collections.abc import Iterable
from functools import partial
from itertools import repeat

from otelk8s.model.memo import Memo
from otelk8s.model.operations import is_etcd_call, is_request, is_webhook_call, span_name, url_of, verb_of
from otelk8s.model.records import Trace
from otelk8s.otel import conventions, wire

NAME, KIND, ATTRIBUTE = b"\x2a", b"\x30", b"\x4a"

Column = Iterable[bytes]  # one part of each span

# Fields that take few values, and are looked up together. A span's name follows from them, or else from its URL.
_FEW = frozenset(
    """accept api-group api-version configuration encoder group mediaType method operation protocol resource
    resourceVersionMatch scope subresource type user-agent verb webhook""".split()
)
# Fields that differ from one request to the next, so that only what stands before their text is kept.
_UNIQUE = ("audit-id", "url", "key", "name", "UID")
_HEADS = {key: Memo(partial(wire.text_head, ATTRIBUTE, key), size=512) for key in (*_UNIQUE, "url.path")}

# A trace's name, whether it is a root, whether it has a URL, and its keys that take few values.
_Form = tuple[str, bool, bool, tuple[str, ...]]


def _field(key: tuple[str, str, bool]) -> bytes:
    name, text, of_request = key
    beside = conventions.request_attributes(name, text) if of_request else {}
    return wire.attributes(ATTRIBUTE, {name: conventions.field_value(name, text)} | beside)


FIELDS = Memo(_field, size=4096)  # by key, text, and whether they are an HTTP request's


def _heading(trace: Trace, *, is_root: bool) -> bytes:
    """Name, kind, and the attributes that follow from the name and the verb."""
    attributes = conventions.name_attributes(trace.name) | conventions.method_attributes(verb_of(trace))
    if is_root:
        kind = conventions.SERVER if is_request(trace) else conventions.INTERNAL
    else:
        kind = conventions.CLIENT if is_etcd_call(trace.name) or is_webhook_call(trace.name) else conventions.INTERNAL
    if "url" not in trace.fields:
        attributes |= conventions.request_attributes("url", url_of(trace))
    return wire.field(NAME, span_name(trace).encode()) + KIND + bytes([kind]) + wire.attributes(ATTRIBUTE, attributes)


def _heading_by_key(key: tuple[str, bool, bool, str, str, str]) -> bytes:
    name, is_root, has_url, resource, verb, method = key
    fields = {"resource": resource, "verb": verb, "method": method} | ({"url": "/"} if has_url else {})
    return _heading(Trace(name, 0, 0, 0, fields, []), is_root=is_root)


def _recurring(key: tuple[_Form, *tuple[str, ...]]) -> bytes:
    (name, is_root, has_url, keys), *values = key
    few = dict(zip(keys, values, strict=True))
    heading = _HEADINGS[name, is_root, has_url, few.get("resource", ""), few.get("verb", ""), few.get("method", "")]
    return b"".join([heading, *[FIELDS[name, text, has_url] for name, text in few.items()]])


_HEADINGS = Memo(_heading_by_key)
_RECURRING = Memo(_recurring)


def field_columns(traces: list[Trace], *, is_root: bool) -> list[Column]:
    values = dict(zip(traces[0].fields, zip(*[trace.fields.values() for trace in traces], strict=True), strict=True))
    urls = values.get("url")
    columns: list[Column] = []
    if urls and not (all(urls) and all(values.get("resource", [""]))):
        columns.append([_heading(trace, is_root=is_root) for trace in traces])
    else:
        few = tuple(key for key in values if key in _FEW)
        forms = [(traces[0].name, is_root, bool(urls), few)] * len(traces)
        columns.append(map(_RECURRING.__getitem__, zip(forms, *map(values.pop, few), strict=True)))
    for key, texts in values.items():
        if key in _UNIQUE:
            columns += _text_columns(key, texts)
        else:
            columns.append(map(FIELDS.__getitem__, zip(repeat(key), texts, repeat(bool(urls)))))
    if urls and all(urls):
        columns += _text_columns("url.path", [url.partition("?")[0] if "?" in url else url for url in urls])
    elif urls:
        columns.append([wire.attributes(ATTRIBUTE, conventions.request_attributes("url", url)) for url in urls])
    return columns


def _text_columns(key: str, texts: Iterable[str]) -> list[Column]:
    encoded, heads = [text.encode() for text in texts], _HEADS[key]
    return [[heads[len(data)] for data in encoded], encoded]
