"""The usual lines, read with no drafts or fragments. A property test holds it equal to the line reader."""

import re
from collections.abc import Callable
from math import floor

from otelk8s.klog.clock import nanoseconds
from otelk8s.klog.fast_blocks import read_usual_block
from otelk8s.klog.flattened import split_flattened
from otelk8s.klog.fragments import remember
from otelk8s.klog.lines import Draft, SourceState, Tally
from otelk8s.klog.reader import LineReader
from otelk8s.klog.records import TELLING, RecordMaker
from otelk8s.klog.values import read_structured
from otelk8s.model.limits import Limits
from otelk8s.model.records import Record, Run

# Groups: severity, day and minute, seconds, call site, message.
_USUAL = re.compile(
    rf"([IWEF])([0-9]{{4}} [0-9]{{2}}:[0-9]{{2}}):([0-9]{{2}}\.[0-9]{{6}}) ++[0-9]{{1,10}}+ "
    rf"([\w./-]{{1,200}}+:[0-9]{{1,9}}+)\] (?!{'|'.join(TELLING)})(.*)",
    re.ASCII | re.DOTALL,
)


_ODD_CHARACTERS = "\n\r\x1b\xa0"
_ODD = re.compile(f"[{_ODD_CHARACTERS}]")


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
        texts, origins, clock = self._blank_odd_lines(run.texts, joined), run.origins, state.clock
        headers = list(map(_USUAL.match, texts))
        following = [*headers[1:], None]
        append, skipped_severity = self._maker.out.append, self._skipped
        resume, skipped, last_skipped = 0, 0, -2
        allowed, draft_finished = True, False
        for index, header in enumerate(headers):
            if index < resume:
                continue
            if header and allowed:
                if not draft_finished:
                    self._finish(state)
                    self._tally.marked += 1
                    draft_finished = True
                severity, minute, seconds, site, message = groups = header.groups()
                if following[index]:  # so nothing continues this one
                    if "]" not in message or _is_one_record(texts[index], message):
                        if minute != clock.known and not texts[index].startswith(clock.known, 1):
                            stamp = run.stamps[index]
                            time = self._maker.time_of(state, texts[index], stamp) or stamp or clock.last
                        elif severity == skipped_severity:
                            skipped, last_skipped = skipped + 1, index
                            continue
                        else:
                            time = clock.last = clock.minute + floor(float(seconds) * 1e6 + 0.5) * 1000
                        pairs = None
                        if message and message[0] == '"':
                            message, pairs = read_structured(message)
                        append(Record(state.source, time, severity, site, message, texts[index], origins[index], pairs))
                        continue
                elif (minute == clock.known or texts[index].startswith(clock.known, 1)) and (
                    resume := self._read_block(state, run, texts, index, groups)
                ):
                    if not following[resume - 1]:
                        state.current = Draft("closed", [], stamp=run.stamps[resume - 1], since=now)
                    continue
            if last_skipped == index - 1 and (before := headers[last_skipped]):
                clock.last = clock.minute + nanoseconds(before[3])
            allowed, draft_finished = slowly(index), False
        self._tally.skipped += skipped

    def _blank_odd_lines(self, texts: list[str], joined: str) -> list[str]:
        longest = self._limits.line_length
        if len(joined) > longest or any(character in joined for character in _ODD_CHARACTERS):
            return ["" if len(text) > longest or _ODD.search(text) else text for text in texts]
        return texts

    def _read_block(self, state: SourceState, run: Run, texts: list[str], start: int, header: tuple[str, ...]) -> int:
        """Returns the position after the block, or 0 where it is not a usual one."""
        severity, _, seconds, site, message = header
        clock = state.clock
        logged = clock.minute + floor(float(seconds) * 1e6 + 0.5) * 1000
        block, after = read_usual_block(message, texts, start + 1, logged, clock.minute_offset, self._limits)
        if not block or not clock.dated or block.number in state.fragments:
            return 0
        text = "\n".join(texts[start:after])
        message = text[len(texts[start]) - len(message) :]
        origins = run.origins[start:after]
        self._maker.out.append(
            Record(state.source, logged, severity, site, message, text, origins[0], None, block, origins)
        )
        clock.last = logged
        remember(state, block.number, texts[start])
        self._tally.joined += after - start - 1
        return after


def _is_one_record(text: str, message: str) -> bool:
    return "Trace[" not in message and ("] " not in message or len(split_flattened(text)) == 1)
