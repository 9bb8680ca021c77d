"""Runs of lines in, records and blocks out, with the state of each source kept as plain data."""

import math
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from otelk8s.klog.clock import Calendar, Clock, first_block_date
from otelk8s.klog.fast import FastReader
from otelk8s.klog.fragments import SETTLE_SECONDS, Fragments
from otelk8s.klog.lines import Line, SourceState, Tally
from otelk8s.klog.reader import LineReader
from otelk8s.klog.records import RecordMaker
from otelk8s.model.limits import Limits
from otelk8s.model.records import Origin, PrintedDate, Record, Run
from otelk8s.model.sources import Source
from otelk8s.wrappings.unwrap import Unwrapper

RESTART_GRACE = 2.0  # for senders to connect again
_STATE = msgspec.msgpack.Decoder(SourceState)


class ReadOptions(msgspec.Struct, frozen=True):
    """How to read."""

    calendar: Calendar = msgspec.field(default_factory=Calendar)
    limits: Limits = msgspec.field(default_factory=Limits)
    hold_seconds: float = 90
    ordered: bool = False  # each run of a source follows the one before, as in a file
    skip_info: bool = False  # INFO records that are no block may be counted and not made
    fast: bool = True


class Assembler:
    """`now` is in seconds on any clock that runs only while input is accepted. `wall` is the instant."""

    def __init__(self, reading: ReadOptions) -> None:
        self.tally = tally = Tally()
        self._date_hint: PrintedDate | None = None
        self._reading = reading
        limits, hold = reading.limits, reading.hold_seconds
        self._maker = RecordMaker(reading.calendar, limits, tally)
        self._fragments = Fragments(self._maker, limits, tally, hold, ordered=reading.ordered)
        self._reader = LineReader(self._maker, self._fragments, limits, tally, hold)
        self._unwrapper = Unwrapper(self, tally, limits.line_length)
        self._states: dict[str, SourceState] = {}  # the longest silent first
        self._holding: dict[str, SourceState] = {}
        self._changed: set[str] = set()
        self._saved_sizes: dict[str, int] = {}
        self._touched: dict[Source, SourceState] = {}
        self._joined = ""
        self._now = -1.0
        self._run = 0

    def feed(self, run: Run, now: float, wall: int) -> list[Record]:
        if not run.texts:
            return []
        if now != self._now:
            self._unwrapper.splits_left = self._reading.limits.message_records
        self._now, self._maker.wall, self._date_hint = now, wall, run.date_hint
        self._run += 1
        self._joined = "".join(run.texts)
        if "\n" in self._joined:
            run = replace(run, texts=[text.removesuffix("\n") for text in run.texts])
            self._joined = "".join(run.texts)

        def slowly(index: int) -> bool:
            self._unwrapper.feed(Line(run.texts[index], run.stamps[index], run.origins[index]), run.source)
            return self._unwrapper.is_bare(run.source)

        if self._reading.fast and self._unwrapper.is_bare(run.source):
            state, skip_info = self._state_of(run.source), self._reading.skip_info
            fast = FastReader(state, run, now, self._maker, self.tally, skip_info, slowly, self._reader.finish)
            fast.read(self._joined, self._reading.limits)
        else:
            for index in range(len(run.texts)):
                slowly(index)
        self._end_run()
        return self._drain()

    def take(self, line: Line, source: Source) -> None:
        line.run = self._run
        self._reader.take(self._state_of(source), line, self._now)

    def partial_of(self, source: Source) -> list[Line]:
        state = self._state_of(source)
        if not state.partial:
            state.partial_since = self._now
        return state.partial

    def _state_of(self, source: Source) -> SourceState:
        if state := self._touched.get(source):
            return state
        key = source.key
        state = self._states.pop(key, None) or SourceState(source, Clock())
        self._states[key] = state
        if source.version:
            state.version = ""
        described = replace(source, version=state.version) if state.version else source
        if described != state.source:
            state.source = described
        if state.run != self._run:
            state.run = self._run
            state.clock.known = "?"
            if not state.clock.dated and (dated := first_block_date(self._joined) or self._date_hint):
                state.clock.learn(dated.day, dated.offset)
            if not self._reading.ordered:
                self._reader.open_chunk(state, self._now)
        self._touched[source] = state
        return state

    def _end_run(self) -> None:
        for source, state in self._touched.items():
            if not self._reading.ordered:
                self._reader.close_chunk(state)
            self._note(source.key, state)
        self._touched.clear()
        self._joined = ""
        while len(self._states) > self._reading.limits.sources:
            key = next(iter(self._states))
            if self._states[key].holds:
                self.tally.past_limits.append("sources")
                self._expire(key, math.inf)
            del self._states[key]
            self._changed.add(key)

    def _note(self, key: str, state: SourceState) -> None:
        self._changed.add(key)
        if state.holds:
            self._holding[key] = state
        else:
            self._holding.pop(key, None)

    def _drain(self) -> list[Record]:
        records, self._maker.out = self._maker.out, []
        return records

    def expire(self, now: float) -> list[Record]:
        """Let go of what has waited long enough; with infinity, of everything."""
        for key in [key for key, state in self._holding.items() if self._due(state) <= now]:
            if key in self._holding:
                self._expire(key, now)
        return self._drain()

    def _expire(self, key: str, now: float) -> None:
        state = self._states[key]
        if state.partial and state.partial_since + self._reading.hold_seconds <= now:
            self._touched[state.source] = state
            if not self._reading.ordered:
                self._reader.open_chunk(state, self._now)
            self._unwrapper.flush_partial(state.source)
            for source, touched in self._touched.items():
                if not self._reading.ordered:
                    self._reader.close_chunk(touched)
                self._note(source.key, touched)
            self._touched.clear()
        if state.current and self._reader.due(state.current) <= now:
            self._reader.finish(state)
        self._reader.settle(state, now)
        self._fragments.expire(state, now)
        self._note(key, state)

    def close(self) -> list[Record]:
        records = self.expire(math.inf)
        return records + self.close() if self._holding else records

    def _due(self, state: SourceState) -> float:
        dues = [self._reader.due(draft) for draft in state.loose]
        dues += [fragment.due for fragment in state.fragments.values()]
        if len(state.loose) > 1:
            dues.append(max(draft.since for draft in state.loose) + SETTLE_SECONDS)  # two halves of a step may have met
        if state.current:
            dues.append(self._reader.due(state.current))
        if state.partial:
            dues.append(state.partial_since + self._reading.hold_seconds)
        return min(dues, default=math.inf)

    @property
    def holds(self) -> bool:
        return bool(self._holding)

    def held_origins(self) -> list[Origin | None]:
        return [line.origin for state in self._holding.values() for line in state.held_lines()]

    def shed(self) -> list[Record]:
        """Past the limit on held bytes, the sources that hold most give up what they have."""
        sizes = {key: self._saved_sizes.get(key, 0) for key in self._holding}
        excess = sum(sizes.values()) - self._reading.limits.held_bytes
        for key in sorted(sizes, key=sizes.__getitem__, reverse=True) if excess > 0 else ():
            self.tally.past_limits.append("held_bytes")
            self._expire(key, math.inf)
            excess -= sizes[key]
            if excess <= 0:
                break
        return self._drain()

    def changes(self) -> dict[str, bytes | None]:
        """The state of each source that changed since the last call; None for one that was let go."""
        changed: dict[str, bytes | None] = {}
        for key in self._changed:
            state = self._states.get(key)
            changed[key] = packed = msgspec.msgpack.encode(state) if state else None
            self._saved_sizes.pop(key, None)
            if packed and key in self._holding:
                self._saved_sizes[key] = len(packed)
        self._changed.clear()
        return changed

    def restore(self, saved: Mapping[str, bytes], now: float) -> int:
        """Take up saved state, whose waits start again. Returns how many states could not be read."""
        unreadable = 0
        for key, packed in saved.items():
            try:
                state = self._states[key] = _STATE.decode(packed)
            except (msgspec.DecodeError, UnicodeDecodeError):
                unreadable += 1
                continue
            self._run = max(self._run, state.run)
            self._rearm(state, now + RESTART_GRACE)
            if state.holds:
                self._holding[key], self._saved_sizes[key] = state, len(packed)
        return unreadable

    def _rearm(self, state: SourceState, now: float) -> None:
        state.partial_since = now
        for draft in state.loose:
            draft.since = now
        for fragment in state.fragments.values():
            waits_long = fragment.due - fragment.opened >= self._reading.hold_seconds
            fragment.opened, fragment.due = now, now + (self._reading.hold_seconds if waits_long else SETTLE_SECONDS)
