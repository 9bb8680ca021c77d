"""The usual lines, read with no drafts or fragments. A property test holds it equal to the line reader."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from msgspec.structs import replace

from otelk8s.klog.clock import Clock, nanoseconds
from otelk8s.klog.columns import AHEAD
from otelk8s.klog.fast_blocks import Usual, read_usual_blocks
from otelk8s.klog.fast_values import read_structured_like_last
from otelk8s.klog.fragments import remember
from otelk8s.klog.lines import Draft, SourceState, Tally
from otelk8s.klog.records import RecordMaker
from otelk8s.klog.rows import Row, cut_into_rows, without_odd_lines
from otelk8s.model.limits import Limits
from otelk8s.model.records import Record, Run
from otelk8s.model.timestamps import MINUTE, SECOND
from otelk8s.wrappings.flattened import may_be_flattened, split_flattened

_SECONDS = slice(12, 21)  # of a line with a header


@dataclass(slots=True)
class FastReader:
    """Reads one run."""

    state: SourceState
    run: Run
    now: float
    maker: RecordMaker
    tally: Tally
    skip_info: bool
    slowly: Callable[[int], bool]  # reads a line the plain way, and says whether the next may be read here
    finish_draft: Callable[[SourceState], None]
    _allowed: bool = True
    _drafting: bool = True
    _clocked: int = 0  # the lines that the clock has seen: the main loop leaves it alone
    _offset: int = 0  # the zone that the run's blocks were read in

    def read(self, joined: str, limits: Limits) -> None:
        state, texts, origins, append = self.state, self.run.texts, self.run.origins, self.maker.out.append
        index, rows, long_messages = cut_into_rows(
            without_odd_lines(texts, joined, limits.line_length), past_info=self.skip_info
        )
        self._offset = state.clock.minute_offset
        blocks = iter(read_usual_blocks(long_messages, self._offset, limits))
        self._read_slowly(0, index)
        source, known, base = state.source, "", 0  # a minute is known once a row has been read closely
        skipped_severity, skipped = "I" if self.skip_info else "", 0
        for passed, severity, minute, ahead, site, message in rows:
            if passed:
                count = passed.count("\n")
                if minute == known and passed.count("]") == count:
                    skipped += count
                else:
                    self._read_passed(index, count)
                    known = ""
                index += count
            if minute == known and "]" not in message and "\n" not in message:
                if severity == skipped_severity:
                    skipped += 1
                elif message and message[0] == '"':
                    message, pairs = read_structured_like_last(site, message)
                    append(Record(source, base + ahead, severity, site, message, texts[index], origins[index], pairs))
                else:
                    append(Record(source, base + ahead, severity, site, message, texts[index], origins[index]))
                index += 1
                continue
            row = passed, severity, minute, ahead, site, message
            usual = next(blocks) if "\n" in message else None
            if usual and minute == known and usual[1] is message and self._take_block(index, row, usual):
                index = self._clocked = index + usual[2]
            else:
                index += self._read_closely(index, row, usual)
                source, base = state.source, state.clock.minute - AHEAD
                known = "" if self._drafting else state.clock.known
        self.tally.skipped += skipped

    def _read_slowly(self, start: int, stop: int) -> None:
        for index in range(start, min(stop, len(self.run.texts))):
            self._allowed, self._drafting = self.slowly(index), True
        self._clocked = stop

    def _read_passed(self, start: int, count: int) -> None:
        """INFO lines that cannot just be counted."""
        _, rows, _ = cut_into_rows(self.run.texts[start : start + count + 1])
        for index, row in enumerate(islice(rows, count), start):
            self._read_closely(index, row, None)

    def _read_closely(self, index: int, row: Row, usual: Usual | None) -> int:
        """Returns how many lines the row has."""
        state, lines, taken = self.state, 1 + row[5].count("\n"), 0
        if self._clocked < index:
            state.clock.last = state.clock.minute + nanoseconds(self.run.texts[index - 1][_SECONDS])
        if self._allowed:
            if self._drafting:
                self.finish_draft(state)
                self.tally.marked += 1
                self._drafting = False
            if lines == 1:
                taken = self._take_record(index, row)
            elif usual and self._take_block(index, row, usual):
                taken = usual[2]
        if 0 < taken < lines:
            state.current = Draft("closed", [], stamp=self.run.stamps[index + taken - 1], since=self.now)
        self._read_slowly(index + taken, index + lines)
        return lines

    def _logged(self, clock: Clock, index: int) -> int:
        """0 where the header names no real day."""
        text = self.run.texts[index]
        return clock.read(text, text[_SECONDS], self.run.stamps[index], self.maker.calendar, self.maker.wall)

    def _take_record(self, index: int, row: Row) -> bool:
        """One that starts a minute or has a bracket."""
        _, severity, _, _, site, message = row
        state, run, pairs = self.state, self.run, None
        if may_be_flattened(message) and ("Trace[" in message or len(split_flattened(run.texts[index])) > 1):
            return False
        time = self._logged(state.clock, index) or run.stamps[index] or state.clock.last
        if severity == "I" and self.skip_info:
            self.tally.skipped += 1
            return True
        if message.startswith('"'):
            message, pairs = read_structured_like_last(site, message)
        self.maker.out.append(
            Record(state.source, time, severity, site, message, run.texts[index], run.origins[index], pairs)
        )
        return True

    def _take_block(self, index: int, row: Row, usual: Usual) -> bool:
        _, severity, minute, ahead, site, _ = row
        block, message, lines = usual
        state, run = self.state, self.run
        clock = state.clock
        if minute == clock.known:
            logged = clock.minute - AHEAD + ahead
        else:
            clock = replace(clock)  # if the block is declined, its date is to be read first
            logged = self._logged(clock, index)
        in_place = clock.dated and clock.minute_offset == self._offset and -SECOND < logged - block.root.end < MINUTE
        if not in_place or block.number in state.fragments:
            return False
        text, origins = "\n".join(run.texts[index : index + lines]), run.origins[index : index + lines]
        self.maker.out.append(
            Record(state.source, logged, severity, site, message, text, origins[0], None, block, origins)
        )
        state.clock, clock.last = clock, logged
        remember(state, block.number, run.texts[index])
        self.tally.joined += lines - 1
        return True
