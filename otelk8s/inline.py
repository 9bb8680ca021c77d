"""Records as the Forward entries that go back into the pipeline they came from."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import msgpack

from otelk8s.model.batches import Batch
from otelk8s.model.output import Output
from otelk8s.model.records import SEVERITIES, Origin, Record

_SEVERITIES = {letter: name for letter, (_, name) in SEVERITIES.items()}
_GROUP_END = msgpack.packb([[msgpack.ExtType(0, b"\xff\xff\xff\xfe\0\0\0\0"), {}], {}])
_MESSAGE_BYTES = 1024 * 1024  # Fluent Bit takes 6 MB

Entry = tuple[Origin, bytes]


def inline_batches(output: Output, line_keys: Sequence[str], *, redacted: bool) -> Iterator[Batch]:
    entries = list(_entries_of(output.in_order, line_keys, redacted=redacted))
    entries += [(origin, origin.entry) for run in output.passed_by for origin in run.origins if origin and origin.entry]
    return _batches(entries)


def _entries_of(records: Iterable[Record], line_keys: Sequence[str], *, redacted: bool) -> Iterator[Entry]:
    """Each record keeps its first line's other keys. A line that is not klog goes back byte for byte."""
    for record in records:
        origin = record.origin
        if not (origin and origin.entry):
            continue
        time, fields = msgpack.unpackb(origin.entry, unicode_errors="surrogateescape", strict_map_key=False)
        key = next((key for key in line_keys if isinstance(fields.get(key), str | bytes)), None)
        line = fields.get(key, "")
        text = (line if isinstance(line, bytes) else line.encode(errors="surrogateescape")).decode(errors="replace")
        same = text.rstrip("\r\n") == record.text
        if not (record.site or record.block) and (same or (key is None and not redacted)):
            yield origin, origin.entry
            continue
        if not same:
            fields = fields if key or not redacted else {}
            fields[key or line_keys[0]] = record.text
        added = {"severity": _SEVERITIES.get(record.severity), "source": record.site}
        if record.block:
            added |= {"trace_id": record.block.trace_id.hex(), "span_id": record.block.span_id.hex()}
        fields |= {name: value for name, value in added.items() if value and name not in fields}
        yield origin, msgpack.packb([time, fields], unicode_errors="surrogateescape")


def _batches(entries: Iterable[Entry]) -> Iterator[Batch]:
    """A body is one `[tag, count, entries]`."""
    ordered = sorted(entries, key=lambda entry: entry[0].tag)
    for (tag, group), run in groupby(ordered, lambda entry: (entry[0].tag, entry[0].group)):
        for packed in _within_size(entry for _, entry in run):
            marked = [group, *packed, _GROUP_END] if group else packed
            yield Batch("forward", len(packed), msgpack.packb([tag, len(marked), b"".join(marked)]))


def _within_size(entries: Iterable[bytes]) -> Iterator[list[bytes]]:
    packed: list[bytes] = []
    size = 0
    for entry in entries:
        if packed and size + len(entry) > _MESSAGE_BYTES:
            yield packed
            packed, size = [], 0
        packed.append(entry)
        size += len(entry)
    yield packed
