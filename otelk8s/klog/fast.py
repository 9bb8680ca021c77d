"""The usual lines, read with no drafts or fragments. A property test holds it equal to the line reader."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from otelk8s.klog.clock import Clock
from otelk8s.klog.columns import AHEAD, seconds_ahead, with_digits
from otelk8s.klog.fast_blocks import Usual, read_usual_blocks
from otelk8s.klog.flattened import may_be_flattened, split_flattened
from otelk8s.klog.fragments import remember
from otelk8s.klog.lines import Draft, SourceState, Tally
from otelk8s.klog.reader import LineReader
from otelk8s.klog.records import TELLING, RecordMaker
from otelk8s.klog.values import read_structured_like_last
from otelk8s.model.limits import Limits
from otelk8s.model.records import Record, Run
from otelk8s.model.timestamps import MINUTE, SECOND

# Groups: severity, day and minute, seconds, call site.
_HEADER = with_digits(
    r"\n([IWEF])(#### ##:##):(##\.######) ++#{1,10}+ ([a-zA-Z0-9_./-]{1,200}+:#{1,9}+)\] " f"(?!{'|'.join(TELLING)})"
)
_ODD_CHARACTERS = "\n\r\x1b\xa0"
_ODD = re.compile(f"[{_ODD_CHARACTERS}]")

# The header's groups, with its seconds as a number, and all the text up to the next header.
Row = tuple[str, str, int, str, str]


class FastReader:
    def __init__(
        self, maker: RecordMaker, reader: LineReader, limits: Limits, tally: Tally, *, skip_info: bool
    ) -> None:
        self._maker = maker
        self._finish = reader.finish
        self._limits = limits
        self._tally = tally
        self._skipped = "I" if skip_info else ""

    def read(self, state: SourceState, run: Run, joined: str, now: float, slowly: Callable[[int], bool]) -> None:
        """`slowly` reads one line the plain way, and says whether the next may be read here."""
        texts, origins, append, skipped_severity = run.texts, run.origins, self._maker.out.append, self._skipped
        # An empty line ends the last row, which the next chunk may continue.
        parts = _HEADER.split("\n".join(["", *self._blank_odd_lines(texts, joined), ""]))
        messages, offset = parts[5::5], state.clock.minute_offset
        blocks = iter(read_usual_blocks([message for message in messages if "\n" in message], offset, self._limits))
        index = min(parts[0].count("\n"), len(texts))
        allowed = _read_each(slowly, 0, index)
        source, known, base = state.source, "", 0  # no minute is known while the line reader has a draft
        time = skipped = 0
        for row in zip(parts[1::5], parts[2::5], seconds_ahead(parts[3::5]), parts[4::5], messages, strict=True):
            severity, minute, ahead, site, message = row
            if minute == known and "]" not in message and "\n" not in message:
                time = base + ahead
                if severity == skipped_severity:
                    skipped += 1
                elif message and message[0] == '"':
                    message, pairs = read_structured_like_last(site, message)
                    append(Record(source, time, severity, site, message, texts[index], origins[index], pairs))
                else:
                    append(Record(source, time, severity, site, message, texts[index], origins[index]))
                index += 1
                continue
            if time:
                state.clock.last, time = time, 0
            if allowed and not known:
                self._finish(state)
                self._tally.marked += 1
            if "\n" not in message:
                taken, lines = allowed and self._read_record(state, run, index, row), 1
            else:
                usual = next(blocks)
                taken = usual[2] if allowed and usual and self._take_block(state, run, index, row, usual, offset) else 0
                lines = taken if usual and taken and usual[1] is message else 1 + message.count("\n")
            if taken == lines:
                source, known, base = state.source, state.clock.known, state.clock.minute - AHEAD
            else:
                if taken:
                    state.current = Draft("closed", [], stamp=run.stamps[index + taken - 1], since=now)
                allowed, known = _read_each(slowly, index + taken, min(index + lines, len(texts))), ""
            index += lines
        self._tally.skipped += skipped

    def _blank_odd_lines(self, texts: list[str], joined: str) -> list[str]:
        longest = self._limits.line_length
        if len(joined) > longest or any(character in joined for character in _ODD_CHARACTERS):
            return ["" if len(text) > longest or _ODD.search(text) else text for text in texts]
        return texts

    def _logged(self, clock: Clock, run: Run, index: int, row: Row) -> int:
        """0 where the header names no real day."""
        text = run.texts[index]
        if row[1] == clock.known or text.startswith(clock.known, 1):
            clock.last = clock.minute - AHEAD + row[2]
            return clock.last
        return clock.read(text, text[12:21], run.stamps[index], self._maker.calendar, self._maker.wall)

    def _read_record(self, state: SourceState, run: Run, index: int, row: Row) -> int:
        """One that starts a minute or has a bracket. Returns how many lines it took."""
        severity, _, _, site, message = row
        text, pairs = run.texts[index], None
        if may_be_flattened(message) and ("Trace[" in message or len(split_flattened(text)) > 1):
            return 0
        time = self._logged(state.clock, run, index, row) or run.stamps[index] or state.clock.last
        if severity == self._skipped:
            self._tally.skipped += 1
            return 1
        if message.startswith('"'):
            message, pairs = read_structured_like_last(site, message)
        self._maker.out.append(Record(state.source, time, severity, site, message, text, run.origins[index], pairs))
        return 1

    def _take_block(self, state: SourceState, run: Run, index: int, row: Row, usual: Usual, offset: int) -> bool:
        severity, minute, ahead, site, _ = row
        block, message, lines = usual
        clock = state.clock
        if minute == clock.known:
            logged = clock.minute - AHEAD + ahead
        else:
            clock = replace(clock)  # if the block is declined, its date is to be read first
            logged = self._logged(clock, run, index, row)
        in_place = clock.dated and clock.minute_offset == offset and -SECOND < logged - block.root.end < MINUTE
        if not in_place or block.number in state.fragments:
            return False
        text, origins = "\n".join(run.texts[index : index + lines]), run.origins[index : index + lines]
        self._maker.out.append(
            Record(state.source, logged, severity, site, message, text, origins[0], None, block, origins)
        )
        state.clock, clock.last = clock, logged
        remember(state, block.number, run.texts[index])
        self._tally.joined += lines - 1
        return True


def _read_each(slowly: Callable[[int], bool], start: int, stop: int) -> bool:
    allowed = True
    for index in range(start, stop):
        allowed = slowly(index)
    return allowed
