"""Printed fields as attributes, with OpenTelemetry's semantic conventions beside them."""

import re
from typing import Any

from otelk8s.model.operations import is_etcd_call

INTERNAL, SERVER, CLIENT = 1, 2, 3

INTEGER_FIELDS = frozenset({"len", "size", "count", "limit"})
COPIED_FIELDS = {"client": "client.address", "user-agent": "user_agent.original"}

_INTEGER = re.compile(r"-?\d{1,18}", re.ASCII)
_METHODS = {"LIST": "GET", "WATCH": "GET", "WATCHLIST": "GET", "APPLY": "PATCH", "DELETECOLLECTION": "DELETE"}
_HTTP_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "CONNECT", "OPTIONS", "TRACE"})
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
_QUERY = re.compile(r"\?\S*")


def field_value(key: str, text: str) -> str | int:
    return int(text) if key in INTEGER_FIELDS and _INTEGER.fullmatch(text) else text


def request_attributes(key: str, text: str) -> dict[str, Any]:
    """The conventions that follow from one field of an HTTP request."""
    if not text:
        return {}
    if key in COPIED_FIELDS:
        return {COPIED_FIELDS[key]: text}
    if key == "url":
        return {"url.path": text.partition("?")[0]}
    if key == "protocol" and text.startswith("HTTP/"):
        return {"network.protocol.version": {"2.0": "2", "3.0": "3"}.get(text[5:], text[5:])}
    return {}


def method_attributes(verb: str) -> dict[str, Any]:
    method = _METHODS.get(verb, verb)
    if method in _HTTP_METHODS:
        return {"http.request.method": method}
    return {"http.request.method": "_OTHER", "http.request.method_original": verb} if verb else {}


def name_attributes(name: str) -> dict[str, Any]:
    attributes: dict[str, Any] = {"klog.trace.name": name} if name else {}
    if is_etcd_call(name):
        attributes["db.system.name"] = "etcd"
    return attributes


def error_type(error: str) -> str:
    text = _QUERY.sub("", error).lower()  # a webhook's URL says `timeout=10s` whatever went wrong
    return next((kind for words, kind in _ERROR_TYPES if words in text), "_OTHER")


def site_attributes(site: str) -> dict[str, Any]:
    path, _, line = site.rpartition(":")
    return {"code.file.path": path, "code.line.number": int(line)} if site else {}
