"""Slow requests. One may print several blocks, and is counted once."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable

import msgspec

from otelk8s.model import operations
from otelk8s.model.records import Block, Record, Trace, error_of
from otelk8s.model.sources import Source, unpack_attributes
from otelk8s.model.timestamps import MILLISECOND

_SLACK = 100 * MILLISECOND  # an inner call can outlive a request that timed out
_NEIGHBOURS = 200
_DETAILS = msgspec.msgpack.Decoder(tuple[str, Trace])


class Request(msgspec.Struct, gc=False):
    """A request, or a slow operation that is no part of one."""

    start: int
    end: int
    cause: str
    detail: str
    name: str
    verb: str
    resource: str
    client: str
    url: str
    audit_id: str
    trace_id: str
    error: str
    complete: bool
    source: Source
    explained: int
    outermost: bool
    flat: bool  # printed before Kubernetes nested its traces
    packed: list[bytes]  # each block's text and tree, kept small

    @property
    def duration(self) -> int:
        return self.end - self.start

    def blocks(self) -> list[tuple[str, Trace]]:
        return [_DETAILS.decode(packed) for packed in self.packed]


def request_of(record: Record, block: Block, source: Source) -> Request:
    root = block.root
    fields = root.fields
    agent = fields.get("user-agent", "").split(" ")[0]
    return Request(
        start=root.start,
        end=root.end,
        cause=block.cause,
        detail=block.cause_detail,
        name=operations.span_name(root),
        verb=operations.verb_of(root),
        resource=operations.resource_of(root),
        client=" from ".join(filter(None, (agent, fields.get("client")))),
        url=operations.url_of(root),
        audit_id=fields.get("audit-id", ""),
        trace_id=block.trace_id.hex(),
        error=next((error for trace in root.walk() for step in trace.steps if (error := error_of(step))), "")[:500],
        complete=block.complete,
        source=source,
        explained=block.cause_duration,
        outermost=operations.is_request(root),
        flat="verb" not in fields,
        packed=[msgspec.msgpack.encode((record.text, root))],
    )


def node_of(source: Source) -> str:
    """A managed control plane names no node, so the pod or stream stands for it."""
    instance = unpack_attributes(source.attributes).get("service.instance.id")
    return source.node or source.pod or (instance if isinstance(instance, str) else source.name)


def join_requests(blocks: Iterable[Request]) -> list[Request]:
    """Fold each block of an inner call into the request that it ran in, which takes its cause if it is more exact."""
    unique = {(each.trace_id, each.start, each.name): each for each in blocks}  # overlapping files repeat blocks
    ordered = sorted(unique.values(), key=lambda each: each.end)
    outer: dict[str, list[Request]] = defaultdict(list)
    for each in ordered:
        if each.outermost:
            outer[each.source.key].append(each)
    kept = []
    for each in ordered:
        request = None if each.outermost else _enclosing(each, outer[each.source.key])
        if request is None:
            kept.append(each)
            continue
        request.packed += each.packed
        request.error = request.error or each.error
        if (
            each.cause != "unknown"
            and 2 * each.explained >= request.duration
            and request.cause in ("unknown", "response")
        ):
            request.cause, request.detail, request.explained = each.cause, each.detail, each.explained
    return sorted(kept, key=lambda each: each.start)


def _enclosing(inner: Request, requests: list[Request]) -> Request | None:
    if not (operations.is_etcd_call(inner.name) or inner.name.startswith(("Call ", "SerializeObject", "cacher"))):
        return None
    first = bisect_left(requests, inner.end - _SLACK, key=lambda each: each.end)
    around = [each for each in requests[first : first + _NEIGHBOURS] if each.start <= inner.start + MILLISECOND]
    if inner.audit_id:
        return next((each for each in around if each.audit_id == inner.audit_id), None)
    writes = not inner.name.startswith(("List", "cacher", "SerializeObject"))
    fitting = (each for each in around if each.flat and writes == (each.verb not in ("GET", "LIST")))
    return min(fitting, key=lambda each: each.duration, default=None)
