"""Encoded output on its way to a backend."""

from typing import Literal

import msgspec

Signal = Literal["traces", "logs", "forward"]


class Batch(msgspec.Struct, frozen=True, gc=False):
    """Bodies of one signal can be laid end to end, and are then still one valid body."""

    signal: Signal
    items: int
    body: bytes


class Queued(msgspec.Struct, frozen=True, gc=False):
    id: int
    batch: Batch
