"""Keeps freed memory at hand in ordinary work, and gives it back after a burst. Most of this needs glibc."""

import asyncio
import contextlib
import ctypes
import gc
import mmap
from pathlib import Path

from otelk8s.model.limits import MIB

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # https://man7.org/linux/man-pages/man3/mallopt.3.html
_CHECK_SECONDS = 1.0
_ORDINARY_BYTES = 128 * MIB
_BURST_BYTES = 24 * MIB


def keep_freed_memory() -> None:
    """glibc hands each chunk's buffers back to the kernel, and faulting them in again can cost a third of the CPU."""
    with contextlib.suppress(OSError, AttributeError):
        mallopt = ctypes.CDLL("libc.so.6").mallopt
        mallopt(_M_MMAP_THRESHOLD, 4 * MIB)
        mallopt(_M_TRIM_THRESHOLD, 16 * MIB)
        mallopt(_M_ARENA_MAX, 1)


async def give_back_after_bursts() -> None:
    """The collector counts objects and not bytes, so it can leave a few huge messages in reference cycles for long."""
    lowest = 0
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        resident = _resident_bytes()
        lowest = min(lowest, resident)
        if resident > max(_ORDINARY_BYTES, lowest + _BURST_BYTES):
            gc.collect()
            with contextlib.suppress(OSError, AttributeError):
                ctypes.CDLL("libc.so.6").malloc_trim(0)
            lowest = _resident_bytes()


def _resident_bytes() -> int:
    try:
        _, pages, *_ = Path("/proc/self/statm").read_text().split()
    except OSError:
        return 0
    return int(pages) * mmap.PAGESIZE
