"""The usual lines, read with no drafts or fragments. A property test holds it equal to the line reader."""

from collections.abc import Callable

from otelk8s.klog.clock import nanoseconds
from otelk8s.klog.flattened import may_be_flattened, split_flattened
from otelk8s.klog.fragments import remember
from otelk8s.klog.lines import Draft, SourceState, Tally
from otelk8s.klog.reader import LineReader
from otelk8s.klog.records import TELLING, RecordMaker
from otelk8s.klog.syntax import END, HEADER, PIECE, is_finished
from otelk8s.klog.values import read_structured
from otelk8s.model.limits import Limits
from otelk8s.model.records import Record, Run


class FastReader:
    def __init__(
        self, maker: RecordMaker, reader: LineReader, limits: Limits, tally: Tally, *, skip_info: bool
    ) -> None:
        self._maker = maker
        self._finish = reader.finish
        self._limits = limits
        self._tally = tally
        self._skip_info = skip_info

    def read(self, state: SourceState, run: Run, joined: str, now: float, slowly: Callable[[int], bool]) -> None:
        """`slowly` reads one line the plain way, and says whether the next may be read here."""
        texts, origins, clock = run.texts, run.origins, state.clock
        headers = list(map(HEADER.match, texts))
        headers.append(None)
        odd = self._odd_lines(texts, joined)
        for index in odd:
            headers[index] = None
        skip_info, append = self._skip_info, self._maker.out.append
        index, count, made, skipped = 0, len(texts), 0, 0
        usable = True
        while index < count:
            header = headers[index]
            if header and usable:
                if state.current:
                    self._finish(state)
                severity, seconds, site, message = header.groups()
                if "Trace[" in message:
                    if after := self._read_block(state, run, index, message, odd):
                        index = after
                        if not headers[index]:
                            state.current = Draft("closed", [], stamp=run.stamps[index - 1], since=now)
                        continue
                elif (
                    headers[index + 1]
                    and not message.startswith(TELLING)
                    and ("] " not in message or len(split_flattened(texts[index])) == 1)
                ):
                    text = texts[index]
                    if not text.startswith(clock.known, 1):
                        time = self._maker.time_of(state, text, run.stamps[index])
                        time = time or run.stamps[index] or clock.last
                    elif skip_info and severity == "I":
                        skipped += 1
                        index += 1
                        continue
                    else:
                        time = clock.last = clock.minute + nanoseconds(seconds)
                    attributes = None
                    if message.startswith('"'):
                        message, attributes = read_structured(message)
                    append(Record(state.source, time, severity, site, message, text, origins[index], attributes))
                    made += 1
                    index += 1
                    continue
            usable = slowly(index)
            index += 1
        self._tally.marked += made + skipped
        self._tally.skipped += skipped

    def _odd_lines(self, texts: list[str], joined: str) -> set[int]:
        longest = self._limits.line_length
        if "\n" in joined or "\r" in joined or "\x1b" in joined or max(map(len, texts)) > longest:
            return {
                i
                for i, text in enumerate(texts)
                if "\n" in text or "\r" in text or "\x1b" in text or len(text) > longest
            }
        return set()

    def _read_block(self, state: SourceState, run: Run, start: int, message: str, odd: set[int]) -> int:
        """Read a block that stands whole from `start` on. Returns the position after it, or 0."""
        mark = PIECE.match(message)
        if not mark or not message.endswith("):") or not message.startswith('"', mark.end()):
            return 0
        texts, prefix, width = run.texts, mark[0], mark.end()
        pieces = [message[width:]]
        stop = min(len(texts), start + self._limits.record_lines - 1)
        after = start + 1
        while after < stop and texts[after].startswith(prefix):
            piece = texts[after][width:]
            pieces.append(piece)
            after += 1
            if piece.endswith("END"):
                break
            if not piece.startswith(("---", " ", '["')) or not is_finished(piece):
                return 0
        number = int(mark[1])
        if len(pieces) < 2 or not END.match(pieces[-1]) or not is_finished(pieces[0]) or number in state.fragments:
            return 0
        if may_be_flattened(" ".join(pieces[:-1]).replace(")] ", "")) or (
            odd and not odd.isdisjoint(range(start, after))
        ):
            return 0
        lines = texts[start:after]
        text = "\n".join(lines)
        header = len(lines[0]) - len(message)
        site = lines[0][: header - 2].rpartition(" ")[2]
        record = Record(
            state.source,
            0,
            text[0],
            site,
            text[header:],
            text,
            run.origins[start],
            None,
            None,
            run.origins[start:after],
        )
        self._maker.out.append(record)
        self._maker.add_block(state, record, number, pieces, run.stamps[start], state.clock.last)
        remember(state, number, lines[0])
        self._tally.marked += 1
        self._tally.joined += len(lines) - 1
        return after
