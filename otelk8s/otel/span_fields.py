"""A span's name, kind and printed fields, encoded. Most of them recur together, and are looked up together."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

from otelk8s.model.memo import Memo
from otelk8s.model.operations import is_etcd_call, is_request, is_webhook_call, span_name, url_of, verb_of
from otelk8s.model.records import Trace
from otelk8s.otel import conventions, wire

NAME, KIND, ATTRIBUTE = b"\x2a", b"\x30", b"\x4a"

# Fields that take few values. A span's name follows from these, where it has a resource or no URL.
_FEW = frozenset(
    """accept api-group api-version configuration encoder group mediaType method operation protocol resource
    resourceVersionMatch scope subresource type user-agent verb webhook""".split()
)
# Fields that differ from one request to the next, so that only what stands before their text is kept.
_UNIQUE = ("audit-id", "url", "key", "name", "UID")
_HEADS = {key: Memo(partial(wire.text_head, ATTRIBUTE, key), size=512) for key in (*_UNIQUE, "url.path")}


def _field(key: tuple[str, str, bool]) -> bytes:
    name, text, of_request = key
    beside = conventions.request_attributes(name, text) if of_request else {}
    return wire.attributes(ATTRIBUTE, {name: conventions.field_value(name, text)} | beside)


FIELDS = Memo(_field, size=4096)  # by key, text, and whether they are an HTTP request's


class _Form:
    """How to encode fields that have these keys."""

    __slots__ = ("few", "has_url", "others", "unique", "values_of")

    def __init__(self, keys: tuple[str, ...]) -> None:
        self.has_url = "url" in keys
        self.few = [key for key in keys if key in _FEW]
        self.unique = [(key, _HEADS[key]) for key in keys if key in _UNIQUE]
        self.others = [key for key in keys if key not in _FEW and key not in _UNIQUE]
        self.values_of: Callable[[dict[str, str]], Any] = itemgetter(*self.few) if self.few else lambda _: ()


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


def _recurring(key: tuple[str, bool, _Form, Any]) -> bytes:
    name, is_root, form, values = key
    few = dict(zip(form.few, (values,) if len(form.few) == 1 else values, strict=True))
    heading = _HEADINGS[
        name, is_root, form.has_url, few.get("resource", ""), few.get("verb", ""), few.get("method", "")
    ]
    return b"".join([heading, *[FIELDS[name, text, form.has_url] for name, text in few.items()]])


_FORMS = Memo(_Form, size=512)
_HEADINGS = Memo(_heading_by_key)
_RECURRING = Memo(_recurring)


def add_fields(trace: Trace, is_root: bool, parts: list[bytes]) -> None:
    fields = trace.fields
    form = _FORMS[(*fields,)]
    url = fields["url"] if form.has_url else ""
    if form.has_url and not (url and fields.get("resource")):
        parts += (_heading(trace, is_root=is_root), *[FIELDS[key, fields[key], True] for key in form.few])
    else:
        parts.append(_RECURRING[trace.name, is_root, form, form.values_of(fields)])
    for key in form.others:
        parts.append(FIELDS[key, fields[key], form.has_url])
    for key, heads in form.unique:
        data = fields[key].encode()
        parts.append(heads[len(data)])
        parts.append(data)
    if url:
        data = (url.partition("?")[0] if "?" in url else url).encode()
        parts.append(_HEADS["url.path"][len(data)])
        parts.append(data)
