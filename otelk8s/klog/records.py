"""Finished lines to records."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from otelk8s.klog.blocks import clock_change, read_block
from otelk8s.klog.clock import Calendar
from otelk8s.klog.grammar import Unparsable, read_head
from otelk8s.klog.lines import Line, SourceState, Tally
from otelk8s.klog.syntax import HEADER
from otelk8s.klog.values import read_structured
from otelk8s.model.limits import Limits
from otelk8s.model.records import Block, Record
from otelk8s.model.timestamps import DAY, SECOND

_VERSION = re.compile(r'Version: (v\d\S{0,60})$|"Starting [\w -]+" version="(v\d[^"]{0,60})"')
_START_UP = 5 * SECOND
# The INFO records that say something of the process itself.
TELLING = ("Version: ", '"Starting ', "FLAG: --v=")


def _without_blank_tail(text: str) -> str:
    end = text.find("\n", len(text.rstrip()))
    return text if end < 0 else text[:end]


class RecordMaker:
    """Appends to `out`. Both the line-by-line reader and the fast path end here."""

    def __init__(self, calendar: Calendar, limits: Limits, tally: Tally) -> None:
        self.calendar = calendar
        self.wall = 0
        self.out: list[Record] = []
        self._limits = limits
        self._tally = tally

    def from_lines(self, state: SourceState, lines: Sequence[Line], time: int) -> Record:
        first = lines[0]
        text = "\n".join([line.text for line in lines])
        if len(lines) > 1:
            text = _without_blank_tail(text)
        parsed, origin = first.parsed, first.origin
        attributes = parsed.attributes if parsed else None
        if header := HEADER.match(text):
            record = Record(state.source, time, header[1], header[3], header[4], text, origin)
            if record.message.startswith('"'):
                record.message, record.attributes = read_structured(record.message)
        elif parsed:
            record = Record(state.source, time, parsed.severity, parsed.site, text, text, origin, attributes)
            if parsed.is_klog and not attributes and text.startswith('"'):  # a cloud took only the header off
                record.message, record.attributes = read_structured(text)
        else:
            record = Record(state.source, time, "", "", text, text, origin)
        if first.unknown:
            record.attributes = (record.attributes or {}) | {"klog.prefix": first.unknown}
        if len(lines) > 1:
            record.joined = [line.origin for line in lines]
            self._tally.joined += len(lines) - 1
        self.out.append(record)
        if header or (parsed and parsed.is_klog):
            self._learn_version(state, header[4] if header else text, time)
        return record

    def _learn_version(self, state: SourceState, message: str, time: int) -> None:
        """The line comes a moment after the start, so it holds for the few records before it too."""
        found = _VERSION.match(message)
        if not found or (state.source.version and not state.version):
            return
        before = state.source
        state.version = found[1] or found[2]
        state.source = replace(before, version=state.version)
        for record in reversed(self.out):
            if record.source is before:
                if record.time < time - _START_UP:
                    break
                record.source = state.source

    def add_block(
        self, state: SourceState, record: Record, number: int, pieces: Sequence[str], stamp: int, near: int
    ) -> Block | None:
        """Give a record its block and its time. `pieces` are the texts after each `Trace[N]: `."""
        try:
            record.block = self._read_block(state, record, number, pieces, stamp, near)
        except Unparsable:
            self._tally.unparsed_blocks += 1
            record.time = self.time_of(state, record.text, stamp) or stamp or near
        return record.block

    def time_of(self, state: SourceState, text: str, stamp: int) -> int:
        header = HEADER.match(text)
        return state.clock.read(text, header[2], stamp, self.calendar, self.wall) if header else 0

    def _read_block(
        self, state: SourceState, record: Record, number: int, pieces: Sequence[str], stamp: int, near: int
    ) -> Block:
        clock = state.clock
        head = read_head(pieces[0]) if pieces and pieces[0].startswith('"') else None
        local_end = head.local_start + (head.total or 0) if head else 0
        if head and head.day:
            clock.learn(local_end - local_end % DAY, head.offset)
        logged = self.time_of(state, record.text, stamp)
        if head and head.day:
            offset = clock.minute_offset if logged else clock.offset_at(local_end, stamp, self.calendar)
            offset = offset if head.offset is None else head.offset
            anchor = head.local_start - offset
            if logged and head.offset is None and head.total is not None:
                change = clock_change(logged - anchor - head.total)
                if change < 0 and clock.offset is None:  # it ended in the second run of a repeated hour
                    clock.last, clock.known = logged - change, "?"
                    logged, offset = self.time_of(state, record.text, stamp), clock.minute_offset
                    anchor = head.local_start - offset
                anchor, offset = anchor + change, offset - change
        else:
            anchor = logged or stamp or near or clock.first or self._undated()
            offset = clock.minute_offset if clock.minute else clock.offset_at(anchor, 0, self.calendar)
        block = read_block(number, head, pieces[1:] if head else pieces, anchor, offset, self._limits.block_depth)
        ended = stamp if 0 <= stamp - block.root.end < SECOND else block.root.end
        record.time = logged or (clock.saw(ended) if head and head.day else ended)
        record.severity = record.severity or "I"
        return block

    def _undated(self) -> int:
        """For a block with no date anywhere near: the last day, which is the latest that is not in the future."""
        return self.wall - DAY // 2
