"""Printed fields as attributes, by the semantic conventions: https://opentelemetry.io/docs/specs/semconv/"""

import re
from collections.abc import Mapping
from typing import Any

from otelk8s.model.http import HTTP_METHODS, http_method

_INTEGER_FIELDS = frozenset({"len", "size", "count", "limit"})
_INTEGER = re.compile(r"-?\d{1,18}", re.ASCII)
# A request's fields that are repeated under the conventions' name.
_COPIED_FIELDS = {"client": "client.address", "user-agent": "user_agent.original"}
_HTTP_VERSIONS = {"2.0": "2", "3.0": "3"}
# Words in an error, and its `error.type`. The first that is found wins.
_ERROR_TYPES = (
    ("deadline exceeded", "timeout"),
    ("timed out", "timeout"),
    ("timeout", "timeout"),
    ("context canceled", "canceled"),
    ("connection refused", "connection_refused"),
    ("denied the request", "denied"),
    ("forbidden", "forbidden"),
    ("has been modified", "conflict"),
)
_QUERY = re.compile(r"\?\S*")  # ?timeout=10s


def field_attributes(fields: Mapping[str, str]) -> dict[str, Any]:
    """Each printed field under its own key. Sizes and counts are integers."""
    attributes: dict[str, Any] = {**fields}
    for key in fields:
        if key in _INTEGER_FIELDS and _INTEGER.fullmatch(fields[key]):
            attributes[key] = int(fields[key])
    return attributes


def request_attributes(url: str, fields: Mapping[str, str]) -> dict[str, Any]:
    """What follows from an HTTP request's URL, and from its `client`, `user-agent` and `protocol` fields."""
    attributes = {"url.path": url.partition("?")[0]}
    for key, name in _COPIED_FIELDS.items():
        if text := fields.get(key):
            attributes[name] = text
    protocol, _, version = fields.get("protocol", "").partition("/")
    if protocol == "HTTP" and version:
        attributes["network.protocol.version"] = _HTTP_VERSIONS.get(version, version)
    return attributes


def method_attributes(verb: str) -> dict[str, Any]:
    method = http_method(verb)
    if method in HTTP_METHODS:
        return {"http.request.method": method}
    return {"http.request.method": "_OTHER", "http.request.method_original": verb} if verb else {}


def error_type(error: str) -> str:
    text = _QUERY.sub("", error).lower()  # a webhook's URL says `timeout=10s` whatever went wrong
    return next((kind for words, kind in _ERROR_TYPES if words in text), "_OTHER")


def site_attributes(site: str) -> dict[str, Any]:
    """The attributes of a call site, such as `trace.go:236`."""
    path, _, line = site.rpartition(":")
    return {"code.file.path": path, "code.line.number": int(line)} if site else {}
