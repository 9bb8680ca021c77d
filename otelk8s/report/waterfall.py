"""A trace as the rows of a waterfall, for the terminal and the page alike."""

from collections.abc import Iterator
from typing import NamedTuple

from otelk8s.analysis.steps import label_of
from otelk8s.model.operations import is_etcd_call, is_webhook_call, span_name
from otelk8s.model.records import Step, Trace, error_of


class Row(NamedTuple):
    depth: int
    is_step: bool
    name: str
    start: int
    end: int
    meaning: str
    error: str


def rows_of(trace: Trace, depth: int = 0) -> Iterator[Row]:
    webhook = trace.fields.get("webhook", "") if is_webhook_call(trace.name) else ""
    meaning = webhook or ("a call to etcd" if is_etcd_call(trace.name) and not trace.items else "")
    yield Row(depth, False, trace.name if depth else span_name(trace), trace.start, trace.end, meaning, "")
    for item in trace.items:
        if isinstance(item, Step):
            meaning = label_of(item.name) or "the work before this message"
            yield Row(depth + 1, True, item.name, item.time - max(item.duration, 0), item.time, meaning, error_of(item))
        else:
            yield from rows_of(item, depth + 1)
