"""A nested trace's printed duration runs to the moment of logging. This finds where it really ended."""

from otelk8s.analysis.steps import PATCH_STEPS, STEPS
from otelk8s.model.operations import is_webhook_call
from otelk8s.model.records import Step, Trace
from otelk8s.model.timestamps import MILLISECOND

_LONGEST_TRAIL = 60 * MILLISECOND
_UPDATES = ("GuaranteedUpdate etcd3", "cacher.GuaranteedUpdate")  # the second is its name from 1.38
_NEIGHBOURS = 200  # keeps a block of thousands of webhook calls linear


def correct_ends(parent: Trace) -> None:
    for index, child in enumerate(parent.items):
        if type(child) is Trace:
            child.start = min(max(child.start, parent.start), parent.end)
            child.end = max(child.start, min(_real_end(child, parent, index), child.end, parent.end))
            correct_ends(child)


def _real_end(trace: Trace, parent: Trace, index: int) -> int:
    last = trace.items[-1] if trace.items else None
    if type(last) is Step:
        meaning = STEPS.get(last.name)
        if not (meaning and (meaning.leads or meaning.trails)):
            return last.time
        bound = _bound(trace, parent, index)
        return max(last.time, bound) if meaning.leads or bound - last.time <= _LONGEST_TRAIL else last.time
    return max(_bound(trace, parent, index), _last_known_moment(trace))


def _last_known_moment(trace: Trace) -> int:
    last = trace.items[-1] if trace.items else None
    if last is None:
        return trace.start
    return last.time if isinstance(last, Step) else _last_known_moment(last)


def _bound(trace: Trace, parent: Trace, index: int) -> int:
    """When the first later item that did not run beside the trace began."""
    updates = trace.name in _UPDATES
    validates = trace.name == "Call validating webhook"
    for item in parent.items[index + 1 : index + 1 + _NEIGHBOURS]:
        if isinstance(item, Step):
            if not (updates and item.name in PATCH_STEPS):
                return item.time if updates or validates else item.time - item.duration
        elif not (
            (updates and is_webhook_call(item.name))
            or (validates and item.name == trace.name and item.fields.get("webhook") != trace.fields.get("webhook"))
        ):
            return item.start
    return trace.end
