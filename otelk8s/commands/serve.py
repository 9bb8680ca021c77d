"""`otelk8s serve`: the long-running processor."""

import asyncio
import contextlib
import ctypes
import logging
import resource
import sys

from msgspec.structs import replace

from otelk8s.commands import Failed
from otelk8s.gateway import serve as gateway
from otelk8s.gateway.checks import check
from otelk8s.model.limits import MIB
from otelk8s.model.settings import Settings, UsageError
from otelk8s.store.database import StoreError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def _keep_freed_memory() -> None:
    """glibc hands each chunk's buffers back to the kernel, and faulting them in again can cost a third of the CPU."""
    with contextlib.suppress(OSError, AttributeError):
        mallopt = ctypes.CDLL("libc.so.6").mallopt
        mallopt(_M_MMAP_THRESHOLD, 4 * MIB)
        mallopt(_M_TRIM_THRESHOLD, 16 * MIB)
        mallopt(_M_ARENA_MAX, 1)


def serve(settings: Settings) -> None:
    targets = check(settings)
    if not targets:
        if not (settings.console or sys.stdout.isatty()):
            raise UsageError("there is nowhere to send: give --endpoint URL, or --console to draw the traces here")
        settings = replace(settings, console=True, queue=replace(settings.queue, kind="memory"))
    for handler in logging.getLogger().handlers:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    with contextlib.suppress(ValueError, OSError):  # the usual 1,024 files are fewer than limits.connections
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    _keep_freed_memory()
    try:
        asyncio.run(gateway.serve(settings, targets))
    except (gateway.CannotServe, StoreError) as error:
        raise Failed(str(error)) from None
