"""Records as the bodies of OTLP export requests, each source's resource written once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from otelk8s.model.batches import Batch, Signal
from otelk8s.model.memo import Memo
from otelk8s.model.records import SCOPE, Record
from otelk8s.model.sources import Source, resource_attributes
from otelk8s.otel import wire
from otelk8s.otel.logs import encode_logs
from otelk8s.otel.spans import SpanEncoder

BATCH_BYTES = 1024 * 1024

_SCOPE = wire.field(b"\x0a", wire.field(b"\x0a", SCOPE.encode()))
_RESOURCES = Memo[Source, tuple[bytes]](
    lambda source: (wire.field(b"\x0a", wire.attributes(b"\x0a", resource_attributes(source))),)
)


def log_batches(groups: Mapping[Source, Sequence[Record]], observed: int) -> Iterator[Batch]:
    return _batches(
        "logs", ((source, encode_logs(records, source.stream, observed)) for source, records in groups.items())
    )


def span_batches(groups: Mapping[Source, Sequence[Record]], encoder: SpanEncoder) -> Iterator[Batch]:
    blocks = ((source, [record.block for record in records if record.block]) for source, records in groups.items())
    return _batches("traces", ((source, encoder.encode(own)) for source, own in blocks))


def _batches(signal: Signal, groups: Iterable[tuple[Source, list[bytes]]]) -> Iterator[Batch]:
    """Traces and logs number their resource, scope and items alike."""
    parts: list[bytes] = []
    size = count = 0
    for source, all_items in groups:
        for items, length in _within_size(all_items):
            scope = _RESOURCES[source][0] + b"\x12" + wire.varint(len(_SCOPE) + length) + _SCOPE
            head = b"\x0a" + wire.varint(len(scope) + length) + scope
            if parts and size + len(head) + length > BATCH_BYTES:
                yield Batch(signal, count, b"".join(parts))
                parts, size, count = [], 0, 0
            parts += (head, *items)
            size, count = size + len(head) + length, count + len(items)
    if parts:
        yield Batch(signal, count, b"".join(parts))


def _within_size(items: list[bytes]) -> Iterator[tuple[list[bytes], int]]:
    length = sum(map(len, items))
    if len(items) > 1 and length > BATCH_BYTES:
        yield from _within_size(items[: len(items) // 2])
        yield from _within_size(items[len(items) // 2 :])
    elif items:
        yield items, length
