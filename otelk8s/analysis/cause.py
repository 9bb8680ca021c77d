"""Where most of a block's time went. Items overlap, so this measures intervals and never sums durations."""

from typing import NamedTuple

from otelk8s.analysis.steps import STEPS
from otelk8s.model.causes import CAUSES
from otelk8s.model.operations import is_etcd_call, is_webhook_call
from otelk8s.model.records import Block, Step, Trace, error_of
from otelk8s.model.timestamps import SECOND

_ONLY_BY_STEPS = frozenset({"Get", "List", "Create", "Update", "Patch", "Delete", "GuaranteedUpdate etcd3"})


class Interval(NamedTuple):
    start: int
    end: int
    cause: str
    shown_by: str


def find_cause(block: Block) -> None:
    root = block.root
    intervals: list[Interval] = []
    nests = "verb" in root.fields or (is_etcd_call(root.name) and "resource" in root.fields)
    _collect(root, intervals, "nested" if nests else "flat")
    if not intervals:
        _explain_by_elimination(block)
        return
    cause, detail, explained = _largest_share(intervals, root)
    if 2 * explained >= root.end - root.start and explained > 0:
        block.cause, block.cause_detail, block.cause_duration = cause, detail, explained


def _collect(trace: Trace, intervals: list[Interval], dialect: str) -> None:
    if trace.name not in _ONLY_BY_STEPS and (cause := _cause_of_whole(trace)):
        intervals.append(Interval(trace.start, trace.end, cause, trace.fields.get("webhook") or trace.name))
        if cause in ("webhook", "kms"):
            return
    for item in trace.items:
        if type(item) is Trace:
            _collect(item, intervals, dialect)
        elif item.duration > 0 and (cause := _cause_of_step(item, trace, dialect)):
            intervals.append(Interval(item.time - item.duration, item.time, cause, item.name))


def _cause_of_whole(trace: Trace) -> str:
    name = trace.name
    if is_webhook_call(name):
        return "webhook"
    if name.startswith("cacher"):
        # A Get that the cache does not serve goes to etcd, and shows none of the cache's steps.
        served = any(
            (meaning := STEPS.get(step.name)) and meaning.cause == "cache" and step.duration for step in trace.steps
        )
        return "cache" if served or name != "cacher.Get" else "etcd"
    if "envelopeTransformer" in name:
        return "kms"
    if is_etcd_call(name) and not name.startswith("GuaranteedUpdate"):
        slow_steps = any(isinstance(item, Step) and 2 * item.duration > trace.end - trace.start for item in trace.items)
        return "" if slow_steps else "etcd"
    return ""


def _cause_of_step(step: Step, trace: Trace, dialect: str) -> str:
    meaning = STEPS.get(step.name)
    if meaning is None:
        return ""
    if not meaning.cause or meaning.only not in ("any", dialect):
        return _cause_in_error(error_of(step)) if step.fields else ""
    if meaning.only == "flat" and not trace.name:
        return ""  # with no head, the dialect is not known
    if meaning.cause == "client" and step.name.startswith("Write call") and _encodes_while_writing(trace):
        return "response"
    if meaning.cause == "cache" and not trace.name.startswith("cacher") and step.name == "Ready":
        return ""
    return meaning.cause


def _cause_in_error(error: str) -> str:
    return "webhook" if "failed calling webhook" in error else "etcd" if "etcdserver: " in error else ""


def _encodes_while_writing(trace: Trace) -> bool:
    return any("gzip" in step.fields.get("writer", "") or step.fields.get("size") == "1" for step in trace.steps)


def _explain_by_elimination(block: Block) -> None:
    """From 1.32 a List prints no step for its response. Storage is printed from 500 ms, so it is under half of this."""
    root = block.root
    if root.name == "List" and not root.items and "api-version" in root.fields and block.complete:
        unexplained = root.end - root.start - SECOND // 2
        if unexplained >= SECOND // 2:
            block.cause, block.cause_duration = "response", unexplained
            block.cause_detail = "storage took under 500 ms"


def _largest_share(intervals: list[Interval], root: Trace) -> tuple[str, str, int]:
    """The cause that covers the most time, what shows it, and that time. An earlier cause keeps time that two share."""
    best, best_share = ("unknown", ""), 0
    counted: list[Interval] = []
    covered = 0
    for cause in CAUSES:
        if own := [interval for interval in intervals if interval.cause == cause]:
            counted += own
            share = _covered(counted, root) - covered
            covered += share
            if share > best_share:
                best, best_share = (cause, max(own, key=lambda each: each.end - each.start).shown_by), share
    return *best, best_share


def _covered(intervals: list[Interval], root: Trace) -> int:
    total, reached = 0, root.start
    for start, end, _, _ in sorted(intervals):
        until = min(end, root.end)
        if until > reached:
            total += max(0, until - max(start, reached))
            reached = until
    return total
