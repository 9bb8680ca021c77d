"""Finds held state that kills, stalls or fails the pipeline, so that it is not replayed at every start."""

import asyncio
import contextlib
import math
import mmap
import os
import resource
import signal
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from otelk8s.model.limits import MIB
from otelk8s.pipeline import Pipeline

Saved = Mapping[str, bytes]

_CPU_SECONDS = 5.0  # for one item, or for all together
_WALL_SECONDS = 20
_EXTRA_MEMORY = 256 * MIB


def rehearse(new_pipeline: Callable[[], Pipeline], saved: Saved) -> None:
    """Do all that will ever be done with saved state, and discard the result."""
    pipeline = new_pipeline()
    pipeline.restore(saved, 0)
    pipeline.encode(pipeline.expire(math.inf), ("traces", "logs", "forward"))
    pipeline.changes()


async def failing_keys(new_pipeline: Callable[[], Pipeline], saved: Saved) -> list[str]:
    """The items that raise an error when each is tried alone, or all of them where they fail only together."""

    def fails(items: Saved) -> bool:
        try:
            rehearse(new_pipeline, items)
        except Exception:
            return True
        return False

    if not fails(saved):
        return []
    failing = []
    for key, item in saved.items():
        if fails({key: item}):
            failing.append(key)
        await asyncio.sleep(0)
    return failing or list(saved)


def fatal_items(new_pipeline: Callable[[], Pipeline], saved: Saved) -> Saved:
    """The items that a child process does not survive. This forks, so call it before any thread has started.

    The cause of the last exit is not asked: a `kill -9` says nothing against the state, and a stall leaves no note.
    """
    if not saved or _survived(new_pipeline, [saved]):
        return {}
    fatal = []
    untried = list(saved)
    while untried:
        passed = _survived(new_pipeline, [{key: saved[key]} for key in untried])
        fatal += untried[passed : passed + 1]
        untried = untried[passed + 1 :]
    return {key: saved[key] for key in fatal}


def _survived(new_pipeline: Callable[[], Pipeline], trials: Sequence[Saved]) -> int:
    """How many of the trials a child process finished, in their order, before it ended."""
    with mmap.mmap(-1, 8) as finished:  # shared with the child
        try:
            child = os.fork()
        except OSError:
            return len(trials)  # nothing is known against them
        if child == 0:
            try:
                _limit_this_process()
                for count, saved in enumerate(trials, 1):
                    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
                    signal.alarm(_WALL_SECONDS)
                    rehearse(new_pipeline, saved)
                    finished[:] = count.to_bytes(8)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        return int.from_bytes(finished[:])


def _limit_this_process() -> None:
    os.closerange(3, 1024)  # if the parent is killed, the child must not keep the state directory locked
    for timer_signal in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(timer_signal, signal.SIG_DFL)  # ends the process, even inside a regular expression
    with contextlib.suppress(OSError, ValueError):
        mapped_pages, *_ = Path("/proc/self/statm").read_text().split()
        limit = int(mapped_pages) * mmap.PAGESIZE + _EXTRA_MEMORY
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
