"""A slow or failed request, with all that the logs say of it."""

from typing import Literal

import msgspec

from otelk8s.model.facts import EtcdCall, RequestFact
from otelk8s.model.records import Block
from otelk8s.model.sources import Source
from otelk8s.model.spans import Link

CauseSource = Literal["audit", "http", "block", "etcd", "inferred", ""]


class Phase(msgspec.Struct, gc=False):
    """A part of a request whose position is known, named as the apiserver's own tracing names it."""

    name: str
    start: int
    end: int


class JoinedBlock(msgspec.Struct, gc=False):
    source: Source
    block: Block
    text: str
    link: Link | None = None  # its request, where that had gone out before it came


class JoinedCall(msgspec.Struct, gc=False):
    source: Source  # the etcd member
    call: EtcdCall
    text: str
    link: Link | None = None  # its request, where that had gone out before it came


class JoinedRequest(msgspec.Struct, kw_only=True, gc=False):
    """One trace: the request span, and below it the phases, blocks and etcd's calls."""

    source: Source  # the apiserver
    fact: RequestFact  # the audit event's, completed from the "HTTP" record where there are both
    texts: list[str] = []  # the records behind it, apart from blocks and etcd's; an audit event is without its bodies
    blocks: list[JoinedBlock] = []
    etcd_calls: list[JoinedCall] = []
    phases: list[Phase] = []
    links: list[Link] = []  # its blocks that had gone out before it came
    cause: str = "unknown"
    cause_source: CauseSource = ""
    cause_detail: str = ""  # the webhook's name where it is known, else the annotation or step that shows the cause
    cause_duration: int = 0
    trace_id: bytes = b""
    span_id: bytes = b""
