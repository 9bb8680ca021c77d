"""Ordinary records that tell of a fault."""

import re

import msgspec

from otelk8s.model.records import Record
from otelk8s.model.sources import Source

_WEBHOOK = re.compile(
    r'failed calling (?:admission )?webhook \\?"([^"\\]{1,253})|failing (?:open|closed) ([^\s:]{1,253}):'
)
_ETCD_ERROR = re.compile(
    r"etcdserver: (?:request timed out|leader changed|no leader|too many requests|mvcc: database space)"
)
_ETCD_DOWN = re.compile(r"connection refused|i/o timeout|no route to host")


class Evidence(msgspec.Struct, gc=False):
    cause: str  # webhook, etcd or restart
    time: int
    detail: str
    text: str
    source: Source
    weak: bool = False  # any timeout gives it, wherever the time went


def failed_webhook(record: Record) -> str:
    """The apiserver logs a webhook that fails open twice. This is the line that both policies have."""
    if not record.message.startswith("Failed calling webhook") or "context canceled" in record.text:
        return ""
    match = _WEBHOOK.search(record.text) or _WEBHOOK.search(str(record.attributes))
    return match[1] or match[2] if match else ""


def evidence_of(record: Record, source: Source, *, starting: bool) -> Evidence | None:
    text = record.text[:600]
    if webhook := failed_webhook(record):
        return Evidence("webhook", record.time, webhook, text, source)
    if record.severity == "F":
        return Evidence("restart", record.time, "a fatal error", text.partition("\n")[0], source)
    if starting:
        return None
    if error := _ETCD_ERROR.search(text) or _ETCD_ERROR.search(str((record.attributes or {}).get("err"))):
        return Evidence("etcd", record.time, error[0], text, source)
    if "retrying of unary invoker failed" in text and "code = Canceled" not in text and "compacted" not in text:
        weak = "DeadlineExceeded" in text and not _ETCD_DOWN.search(text)
        return Evidence("etcd", record.time, "etcd client errors", text, source, weak)
    if "addrConn.createTransport failed" in text and _ETCD_DOWN.search(text) and source.service.endswith("apiserver"):
        return Evidence("etcd", record.time, "etcd is not reachable", text, source)
    return None
