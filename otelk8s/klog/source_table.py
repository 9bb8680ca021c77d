"""The state of every source: which of them hold lines, which have changed, and how they are saved."""

from collections.abc import Collection, Mapping

import msgspec

from otelk8s.klog.clock import Clock
from otelk8s.klog.options import ReadOptions
from otelk8s.klog.state import SETTLE_SECONDS, SourceState
from otelk8s.model.sources import Source

RESTART_GRACE = 2.0  # seconds for senders to connect again
_STATE = msgspec.msgpack.Decoder(SourceState)


class SourceTable:
    """States by `Source.key`."""

    def __init__(self, options: ReadOptions) -> None:
        self.runs = 0  # the serial number of the latest run
        self._options = options
        self._states: dict[str, SourceState] = {}  # the longest silent first
        self._in_use: dict[Source, SourceState] = {}  # by the run that is being read
        self._holding: dict[str, SourceState] = {}
        self._held_bytes: dict[str, int] = {}
        self._changed: dict[str, bytes | None] = {}

    def state_of(self, source: Source) -> SourceState:
        """A source's state, which the caller may change until `note_changes`."""
        state = self._in_use.get(source)
        if not state:
            key = source.key
            state = self._states.pop(key, None) or SourceState(source, Clock())
            self._states[key] = self._in_use[source] = state
        return state

    def note_changes(self) -> None:
        for state in self._in_use.values():
            self.note(state)
        self._in_use.clear()

    def note(self, state: SourceState) -> None:
        key = state.source.key
        self._changed[key] = packed = msgspec.msgpack.encode(state)
        if state.holds:
            self._holding[key], self._held_bytes[key] = state, len(packed)
        elif key in self._holding:
            del self._holding[key], self._held_bytes[key]

    def holding(self) -> Collection[SourceState]:
        return self._holding.values()

    def holding_too_much(self) -> SourceState | None:
        """Past the limit on held bytes, the source that holds most."""
        if sum(self._held_bytes.values()) <= self._options.limits.held_bytes:
            return None
        return self._holding[max(self._held_bytes, key=self._held_bytes.__getitem__)]

    def one_too_many(self) -> SourceState | None:
        """Past the limit on sources, the one that has been silent longest."""
        return next(iter(self._states.values())) if len(self._states) > self._options.limits.sources else None

    def forget(self, state: SourceState) -> None:
        del self._states[state.source.key]
        self._changed[state.source.key] = None

    def changes(self) -> dict[str, bytes | None]:
        changed, self._changed = self._changed, {}
        return changed

    def restore(self, saved: Mapping[str, bytes], now: float) -> int:
        unreadable = 0
        for key, packed in saved.items():
            try:
                state = self._states[key] = _STATE.decode(packed)
            except (msgspec.DecodeError, UnicodeDecodeError):
                unreadable += 1
                continue
            self.runs = max(self.runs, state.run)
            self._restart_waits(state, now + RESTART_GRACE)
            if state.holds:
                self._holding[key], self._held_bytes[key] = state, len(packed)
        return unreadable

    def _restart_waits(self, state: SourceState, now: float) -> None:
        hold_seconds = self._options.hold_seconds
        state.partial_since = now
        for draft in state.loose:
            draft.since = now
        for fragment in state.fragments.values():
            waits_long = fragment.due - fragment.opened >= hold_seconds
            fragment.opened, fragment.due = now, now + (hold_seconds if waits_long else SETTLE_SECONDS)
