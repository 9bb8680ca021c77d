"""What to do with a batch that a backend did not take, and how long to wait. Nothing here has any state or I/O.

OTLP says which answers to retry: https://opentelemetry.io/docs/specs/otlp/#failures
otelk8s retries more than that, and gives a batch up only when the batch itself is shown to be at fault.
"""

from typing import Literal

from otelk8s.exporters.transport import Outcome

Action = Literal[
    "retry",  # send the same again
    "split",  # send it as two halves
    "separate",  # it was joined from several rows of the queue: send them one at a time, to find the bad one
    "suspect",  # send others first, and set it aside if it keeps failing while they pass
    "set_aside",
]

_QUICK_WAITS, _SLOW_WAITS = (0.25, 10.0), (1.0, 30.0)  # the first and the longest, in seconds
_LONGEST_ASKED_WAIT = 600.0


def action_for(outcome: Outcome, *, joined: bool, can_split: bool, signal: str) -> Action:
    """A refused OTLP request is set aside whole: finding its bad records could take a request for each."""
    if outcome.kind == "refused" and signal == "forward" and can_split:
        return "split"
    if outcome.kind == "too_large" and can_split:
        return "split"
    if outcome.wait is not None or outcome.kind not in ("refused", "too_large", "failed", "unavailable"):
        return "retry"
    if joined:
        return "separate"
    return "set_aside" if outcome.kind in ("refused", "too_large") else "suspect"


def seconds_to_wait(outcome: Outcome, failures: int, jitter: float) -> float:
    """The backend's own figure, or else an exponential backoff. `jitter` is a random number from 0 to 1."""
    first, longest = _SLOW_WAITS if outcome.kind in ("denied", "absent", "failed") else _QUICK_WAITS
    if outcome.wait:
        return min(outcome.wait, _LONGEST_ASKED_WAIT) + first * jitter
    return min(longest, first * 2.0 ** min(failures, 10)) * (1 + jitter) / 2


def holds_back_every_signal(outcome: Outcome) -> bool:
    """Whether the trouble is with the whole backend, and not with its traces or its logs."""
    return bool(outcome.wait) or outcome.kind in ("throttled", "unreachable")
