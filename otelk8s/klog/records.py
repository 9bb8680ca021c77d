"""The one place where lines become a `Record`, and where a block gets its place in time."""

import re
from collections.abc import Sequence
from zlib import crc32

import msgspec
from msgspec.structs import replace

from otelk8s.klog.blocks import Head, clock_change, read_block, read_head
from otelk8s.klog.grammar import HEADER, Unparsable
from otelk8s.klog.lines import Line, Parsed, Stretch, Tally
from otelk8s.klog.options import ReadOptions
from otelk8s.klog.state import SourceState
from otelk8s.klog.values import read_structured
from otelk8s.model.records import Origin, Record
from otelk8s.model.timestamps import DAY, SECOND

# Version: v1.31.2
# "Starting Kubernetes Scheduler" version="v1.31.2"
_VERSION = re.compile(r'Version: (?P<plain>v\d\S{0,60})$|"Starting [\w -]+" version="(?P<structured>v\d[^"]{0,60})"')
_VERSION_OPENINGS = ("Version: ", '"Starting ')
_START_UP = 5 * SECOND
_REMEMBERED_BLOCKS = 64


def checksum(head: Line) -> int:
    """It tells a block from a later one with the same number, by the time in its header."""
    return crc32(head.text[:80].encode())


def _joined(texts: list[str]) -> str:
    """The text of several lines, without the blank ones at the end."""
    text = "\n".join(texts)
    end = text.find("\n", len(text.rstrip()))
    return text if end < 0 else text[:end]


class Framed(msgspec.Struct, gc=False):
    """The lines of one record."""

    first: Line
    texts: list[str]
    origins: list[Origin | None]

    @classmethod
    def of(cls, lines: Sequence[Line]) -> "Framed":
        return cls(lines[0], [line.text for line in lines], [line.origin for line in lines])


class RecordMaker:
    """Appends records to `made`. The framer, the line reader and the fragments all end here."""

    def __init__(self, options: ReadOptions, tally: Tally) -> None:
        self.wall = 0  # the present instant
        self.made: list[Record] = []
        self._options = options
        self._tally = tally
        # A structured message has quotes in text, and none in JSON.
        unquoted = [
            opening.removeprefix('"').removesuffix('" ') for opening in (*options.wanted_info, *_VERSION_OPENINGS)
        ]
        self._wanted_info = (*unquoted, *(f'"{opening}' for opening in unquoted))

    def time_of(self, state: SourceState, line: Line, header: re.Match[str] | None) -> int:
        """The instant in a line's header, or 0."""
        return state.clock.read(line, header, self._options.calendar, self.wall) if header else 0

    def log_time(self, state: SourceState, line: Line, header: re.Match[str]) -> int:
        return self.time_of(state, line, header) or line.stamp or state.clock.last

    def add_one_line_logs(self, state: SourceState, stretch: Stretch, start: int, stop: int) -> None:
        """Add a record for each of these lines, which have headers."""
        clock, skip_info = state.clock, self._options.skip_info
        for index in range(start, stop):
            header = stretch.openings[index]
            time = clock.read_in_cached_minute(header) or self.log_time(state, stretch.line(index), header)
            if skip_info and header["severity"] == "I" and self._skips(state, header.string, header.end(), time):
                continue
            self._add(state, time, header.string, header, stretch.origins[index], None)

    def add_log(self, state: SourceState, lines: Sequence[Line], time: int) -> None:
        """Add a record that is no block."""
        first = lines[0]
        header = HEADER.match(first.text)
        if self._options.skip_info and len(lines) == 1 and not first.ends_run:
            parsed = first.parsed
            is_info = header["severity"] == "I" if header else parsed and parsed.is_klog and parsed.severity == "I"
            if is_info and self._skips(state, first.text, header.end() if header else 0, time):
                return
        self._add_lines(state, time, Framed.of(lines), header)

    def _skips(self, state: SourceState, text: str, message_start: int, time: int) -> bool:
        """Count an INFO record as skipped, unless it is wanted or shows where its source's log begins."""
        if time == state.clock.first or text.startswith(self._wanted_info, message_start):
            return False
        self._tally.skipped += 1
        return True

    def _add_lines(self, state: SourceState, time: int, lines: Framed, header: re.Match[str] | None) -> Record:
        first, further = lines.first, len(lines.texts) - 1
        text = _joined(lines.texts) if further else first.text
        record = self._add(state, time, text, header, first.origin, first.parsed)
        if first.unknown_prefix:
            record.attributes = (record.attributes or {}) | {"klog.prefix": first.unknown_prefix}
        if further:
            record.joined = lines.origins
            self._tally.joined += further
        return record

    def _add(
        self,
        state: SourceState,
        time: int,
        text: str,
        header: re.Match[str] | None,
        origin: Origin | None,
        parsed: Parsed | None,
    ) -> Record:
        if header:
            severity, site, message, attributes = header["severity"], header["site"], text[header.end() :], None
        else:
            parsed = parsed or Parsed()
            severity, site, message, attributes = parsed.severity, parsed.site, text, parsed.attributes
        if header or (parsed and parsed.is_klog):
            if message.startswith(_VERSION_OPENINGS) and (version := _VERSION.match(message)):
                self._learn_version(state, version["plain"] or version["structured"], time)
            if message[:1] == '"' and not attributes:
                message, attributes = read_structured(message)
        record = Record(state.source, time, severity, site, message, text, origin, attributes)
        self.made.append(record)
        return record

    def _learn_version(self, state: SourceState, version: str, time: int) -> None:
        """The line comes a moment after the process starts, so it holds for the few records before it too."""
        before = state.source
        if before.version and not state.version:  # a shipper's word on the version stands
            return
        state.version, state.source = version, replace(before, version=version)
        for record in reversed(self.made):
            if record.source is before:
                if record.time < time - _START_UP:
                    break
                record.source = state.source

    def add_late_pieces(self, state: SourceState, lines: Sequence[Line], near: int) -> None:
        """Add, as a plain log, lines of a block that has already gone out."""
        header = HEADER.match(lines[0].text)
        time = self.time_of(state, lines[0], header) or lines[0].stamp or near
        self._add_lines(state, time, Framed.of(lines), header)
        self._tally.late_pieces += 1

    def add_block(self, state: SourceState, number: int, lines: Framed, pieces: list[str], near: int) -> None:
        """Add a block's record. `pieces` are the texts after each `Trace[N]: `, and `near` is a neighbour's instant."""
        first = lines.first
        header = HEADER.match(first.text)
        record = self._add_lines(state, 0, lines, header)
        try:
            head = read_head(pieces[0]) if pieces and pieces[0].startswith('"') else None
            if head and head.local_start:
                logged, anchor, offset = self._place_by_head(state, first, header, head)
            else:
                logged, anchor, offset = self._place_by_neighbours(state, first, header, near)
            others = pieces[1:] if head else pieces
            record.block = read_block(number, head, others, anchor, offset, self._options.limits.block_depth)
        except Unparsable:
            self._tally.unparsed_blocks += 1
            record.time = self.time_of(state, first, header) or first.stamp or near
        else:
            end = record.block.root.end
            record.time = logged or (first.stamp if end <= first.stamp < end + SECOND else end)
            record.severity = record.severity or "I"
            if head and head.local_start:
                state.clock.saw(record.time)
        state.released[number] = checksum(first)
        if len(state.released) > 2 * _REMEMBERED_BLOCKS:
            state.released = dict(list(state.released.items())[-_REMEMBERED_BLOCKS:])

    def _place_by_head(
        self, state: SourceState, line: Line, header: re.Match[str] | None, head: Head
    ) -> tuple[int, int, int]:
        """The instant in the header or 0, the instant of the block's start, and the zone that it started in."""
        clock = state.clock
        local_end = head.local_start + (head.total or 0)
        clock.learn(local_end - local_end % DAY, head.offset)
        logged = self.time_of(state, line, header)
        offset = clock.minute_offset if logged else clock.offset_at(local_end, line.stamp, self._options.calendar)
        if head.offset is not None:
            offset = head.offset
        elif logged and head.total is not None:
            # A block is logged as it ends, so a gap of an hour between the two is a daylight-saving change.
            change = clock_change(logged - (local_end - offset))
            if change < 0 and clock.offset is None:  # it ended in the second run of a repeated hour
                clock.last = logged - change
                clock.forget_minute()
                logged = self.time_of(state, line, header)
            offset = clock.minute_offset - change
        return logged, head.local_start - offset, offset

    def _place_by_neighbours(
        self, state: SourceState, line: Line, header: re.Match[str] | None, near: int
    ) -> tuple[int, int, int]:
        """The instant in the header or 0, an instant near the block's end, and the zone."""
        clock = state.clock
        logged = self.time_of(state, line, header)
        within_the_last_day = self.wall - DAY // 2
        anchor = logged or line.stamp or near or clock.first or within_the_last_day
        offset = clock.minute_offset if clock.minute else clock.offset_at(anchor, 0, self._options.calendar)
        return logged, anchor, offset
