"""The spans of blocks that share a template, encoded a column at a time. A property test holds it equal to `spans`."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

from otelk8s.model.memo import Memo
from otelk8s.model.records import Block, Step, Trace, error_of
from otelk8s.model.timestamps import MILLISECOND
from otelk8s.otel import span_parts as parts
from otelk8s.otel.ids import child_id

Column = Iterable[bytes]  # one part of each span

# Fields that take few values, and are looked up together with the span's name.
_FEW = frozenset(
    """accept api-group api-version configuration encoder group mediaType method operation protocol resource
    resourceVersionMatch scope subresource type user-agent verb webhook""".split()
)

# A trace's name, whether it is a root, whether it has a URL, and its keys that take few values.
_Form = tuple[str, bool, bool, tuple[str, ...]]


def _recurring(key: tuple[_Form, *tuple[str, ...]]) -> bytes:
    (name, is_root, has_url, keys), *values = key
    few = dict(zip(keys, values, strict=True))
    heading = parts.heading(Trace(name, 0, 0, 0, few | ({"url": "/"} if has_url else {}), []), is_root)
    return b"".join([heading, *[parts.FIELDS[name, text, has_url] for name, text in few.items()]])


_RECURRING = Memo(_recurring)


def encode_alike(blocks: list[Block], shift: bytes) -> Iterable[Sequence[bytes]]:
    """Each block's spans."""
    roots = [block.root for block in blocks]
    own = [[parts.of_root(block, shift) for block in blocks], *_fields(roots, is_root=True)]
    ids = [block.trace_id for block in blocks], [block.span_id for block in blocks]
    return zip(*_spans(roots, *ids, own), strict=True)


def _spans(traces: list[Trace], trace_ids: list[bytes], ids: list[bytes], own: list[Column]) -> list[Column]:
    """A column of these traces' own spans, and one for each span below them."""
    own.append(list(map(parts.placing, traces, trace_ids, ids)))
    below: list[Column] = []
    nested = 0
    alike: list[Any]
    for alike in map(list, zip(*[trace.items for trace in traces], strict=True)):
        if type(alike[0]) is Trace:
            columns = [list(map(parts.of_nested, alike, ids)), *_fields(alike, is_root=False)]
            below += _spans(alike, trace_ids, list(map(child_id, ids, repeat(b"%d" % nested))), columns)
            nested += 1
        else:
            own += _events(alike)
    if any("err" in step.fields or "error" in step.fields for step in traces[0].steps):
        own.append([parts.failure(next(filter(None, map(error_of, trace.steps)), "")) for trace in traces])
    return [[parts.SPAN_HEADS[len(span)] + span for span in map(b"".join, zip(*own, strict=True))], *below]


def _events(steps: list[Step]) -> list[Column]:
    heads = map(parts.event_head, steps) if steps[0].fields else [parts.event_head(steps[0])] * len(steps)
    return [heads, [parts.event_tail(step.duration / MILLISECOND, parts.EVENT_TIME, step.time) for step in steps]]


def _fields(traces: list[Trace], *, is_root: bool) -> list[Column]:
    """With the name and kind."""
    values = dict(zip(traces[0].fields, zip(*[trace.fields.values() for trace in traces], strict=True), strict=True))
    urls = values.get("url")
    columns: list[Column] = []
    if urls and not (all(urls) and all(values.get("resource", [""]))):  # then the name may follow from the URL
        columns.append([parts.heading(trace, is_root) for trace in traces])
    else:
        few = tuple(key for key in values if key in _FEW)
        forms = [(traces[0].name, is_root, bool(urls), few)] * len(traces)
        columns.append(map(_RECURRING.__getitem__, zip(forms, *map(values.pop, few), strict=True)))
    for key, texts in values.items():
        if key in parts.UNIQUE_HEADS:
            encoded, heads = [text.encode() for text in texts], parts.UNIQUE_HEADS[key]
            columns += [heads[len(data)] for data in encoded], encoded
        else:
            columns.append(map(parts.FIELDS.__getitem__, zip(repeat(key), texts, repeat(bool(urls)))))
    if urls:
        columns.append(list(map(parts.path, urls)))
    return columns
