"""Decides, line by line, what starts a record and what continues one."""

import re

from msgspec.structs import replace

from otelk8s.klog.fragments import SETTLE_SECONDS, Fragments
from otelk8s.klog.lines import Draft, Line, Parsed, Piece, SourceState, Tally
from otelk8s.klog.records import RecordMaker
from otelk8s.klog.syntax import END, HEADER, MARK, PIECE, ends_an_item, is_finished
from otelk8s.model.limits import Limits
from otelk8s.model.timestamps import DAY, SECOND
from otelk8s.wrappings import prefixes
from otelk8s.wrappings.unwrap import without_colour

_PANIC = re.compile(r"panic: |fatal error: |SIG[A-Z]+: ")
_LONGEST_UNPLACED = 500
_MOST_LOOSE_ENDS = 256
_WIDEST_JOIN = SECOND


class LineReader:
    def __init__(
        self, maker: RecordMaker, fragments: Fragments, limits: Limits, tally: Tally, hold_seconds: float
    ) -> None:
        self._maker = maker
        self._fragments = fragments
        self._limits = limits
        self._tally = tally
        self._hold = hold_seconds

    def take(self, state: SourceState, line: Line, now: float) -> None:
        current = state.current
        if len(line.text) > self._limits.line_length:
            self._take_in_parts(state, line, now)
        elif MARK.match(line.text):
            self._start(state, line, "", now)
        elif current and current.kind == "unplaced" and not (line.parsed and line.parsed.is_klog):
            current.lines.append(line)
            if len(current.lines) >= _LONGEST_UNPLACED:
                state.current = None
                self._replay(state, current)
        else:
            self._take_unmarked(state, line, now)
        if state.current and state.current.kind != "unplaced":
            state.current.stamp, state.current.since = line.stamp, now

    def _take_in_parts(self, state: SourceState, line: Line, now: float) -> None:
        size = self._limits.line_length
        self._tally.past_limits.append("line_length")
        self._tally.split += (len(line.text) - 1) // size
        for start in range(0, len(line.text), size):
            self.finish(state)
            self.take(state, replace(line, text=line.text[start : start + size]), now)

    def _take_unmarked(self, state: SourceState, line: Line, now: float) -> None:
        current = state.current
        same = prefixes.length_of_same_prefix(line.text, current.prefix) if current and current.prefix else 0
        own = line.text[same:]
        is_record = line.parsed is not None and line.parsed.is_klog
        if current and current.inside and not is_record and not (same and MARK.match(own)):
            wrapped_alike = current.lines[0].prefix or not line.prefix
            if current.kind == "record" or not MARK.search(own, 0, 500):
                self._continue(state, current, replace(line, text=own if wrapped_alike else line.prefix + own), now)
                return
        prefix = "" if line.parsed else prefixes.unknown_prefix(without_colour(line.text))
        if prefix and not (current and current.kind == "record" and own.startswith("\t") and not current.prefix):
            line.text, line.stamp = line.text[len(prefix) :], line.stamp or prefixes.instant_in(prefix)
            line.prefix, line.unknown = line.prefix + prefix, prefix.strip(" >\t")
            self._start(state, line, prefix, now)
        elif _PANIC.match(own) and not (current and current.lines and _PANIC.match(current.lines[0].text)):
            self.finish(state)
            panic = replace(line, text=own, parsed=Parsed("F"))
            state.current = Draft("record", [panic], line.text[:same], time=line.stamp or state.clock.last)
        elif current and self._continues(current, line, own):
            self._continue(state, current, replace(line, text=own), now)
        else:
            self._pass_through(state, line)

    @staticmethod
    def _continues(current: Draft, line: Line, own: str) -> bool:
        if current.kind == "closed" or line.parsed or prefixes.has_foreign_prefix(own):
            return False
        return not line.prefix or current.wrapped

    def _continue(self, state: SourceState, draft: Draft, line: Line, now: float) -> None:
        if draft.kind == "piece" and not draft.lines and not line.text.strip() and not _is_sent_back(line):
            self._tally.joined += 1
            return
        draft.lines.append(line)
        draft.size += len(line.text)
        if draft.kind == "record":
            closes = line.text.startswith((" >", ">"))
            draft.inside = line.text.endswith("=<") or (draft.inside and not closes)
        elif draft.inside and ends_an_item(line.text):
            self._hand_over(state, draft, now)
        if len(draft.lines) >= self._limits.record_lines or draft.size >= self._limits.line_length:
            self._tally.past_limits.append("record_lines" if draft.size < self._limits.line_length else "line_length")
            self.finish(state)

    def _pass_through(self, state: SourceState, line: Line) -> None:
        self.finish(state)
        state.current = Draft("closed", [])
        if not line.text.strip() and not _is_sent_back(line) and not (line.origin and line.origin.body):
            self._tally.joined += 1
            return
        if line.parsed and line.stamp:
            state.clock.saw(line.stamp)
        self._tally.marked += bool(line.parsed and line.parsed.is_klog)
        whole = replace(line, text=line.prefix + line.text) if line.prefix else line
        self._maker.from_lines(state, [whole], line.stamp or state.clock.last)

    def _start(self, state: SourceState, line: Line, prefix: str, now: float) -> None:
        self.finish(state)
        self._tally.marked += 1
        text = line.text
        header = HEADER.match(text)
        if header and not state.clock.day and (local := prefixes.instant_in(line.prefix, assume_utc=True)):
            state.clock.day = local - local % DAY  # a time with no zone still tells the year
        wrapped = len(line.prefix) > len(prefix)
        piece = PIECE.match(text, header.start(4) if header else 0)
        if not piece:
            time = self._maker.time_of(state, text, line.stamp) or line.stamp or state.clock.last
            state.current = Draft("record", [line], prefix, time=time, inside=text.endswith("=<"), wrapped=wrapped)
            return
        state.current = Draft("piece", [line], prefix, int(piece[1]), inside=True, wrapped=wrapped)
        if is_finished(text[piece.end() :]):
            self._hand_over(state, state.current, now)

    def _hand_over(self, state: SourceState, draft: Draft, now: float) -> None:
        """Give a piece to its block. The draft stays, empty, for any text that follows the piece."""
        piece = _piece_of(draft)
        draft.lines, draft.inside, draft.size = [], False, 0
        if piece.kind == "end":
            draft.kind = "closed"
        self._fragments.add(state, draft.number, piece, now)

    def finish(self, state: SourceState) -> None:
        draft, state.current = state.current, None
        if draft:
            self._finish(state, draft)

    def _finish(self, state: SourceState, draft: Draft) -> None:
        if not draft.lines:
            return
        if draft.kind == "unplaced":
            state.loose.append(draft)
            draft.stamp, draft.ends_its_chunk = draft.lines[0].stamp, False
        elif draft.kind == "piece" and (draft.inside or draft.number in state.fragments):
            self._fragments.add(state, draft.number, _piece_of(draft), draft.since)
        else:
            self._maker.from_lines(state, draft.lines, draft.time or draft.stamp or state.clock.last)

    def open_chunk(self, state: SourceState, now: float) -> None:
        state.current = Draft("unplaced", [], since=now)

    def close_chunk(self, state: SourceState) -> None:
        """Chunks come in any order, so each one's end waits for the start of its true neighbour."""
        draft, state.current = state.current, None
        if draft and draft.kind == "unplaced" and draft.lines:
            draft.stamp = draft.lines[0].stamp
        if draft and (draft.lines or draft.kind != "unplaced"):
            state.loose.append(draft)
        if len(state.loose) > _MOST_LOOSE_ENDS:
            self.settle(state, state.loose[len(state.loose) // 2].since + self._hold)

    def due(self, draft: Draft) -> float:
        """Half of a step may wait for a retry, as a block does."""
        if draft.kind == "unplaced":
            halved = ends_an_item(draft.lines[-1].text) and not MARK.search(draft.lines[-1].text, 0, 500)
        else:
            halved = draft.kind == "piece" and draft.inside
        return draft.since + (self._hold if halved else SETTLE_SECONDS)

    def settle(self, state: SourceState, now: float) -> None:
        """Join the loose ends that belong together, and finish those that have waited long enough."""
        if all(draft.since + SETTLE_SECONDS > now for draft in state.loose):
            return
        drafts, state.loose = sorted(state.loose, key=lambda draft: draft.stamp), []
        waiting: list[Draft] = []
        for draft in drafts:
            before = waiting[-1] if waiting else None
            if draft.kind != "unplaced":
                waiting.append(draft)
                continue
            adjacent = before is not None and before.kind != "unplaced" and draft.stamp - before.stamp <= _WIDEST_JOIN
            if adjacent and before and before.inside and before.kind == "piece":
                joins = True
            else:
                joins = self.due(draft) <= now or bool(
                    adjacent and before and self.due(before) <= now and self.due(draft) < draft.since + self._hold
                )
            if not joins:
                waiting.append(draft)
                continue
            state.current = waiting.pop() if adjacent else None
            self._replay(state, draft)
            if draft.ends_its_chunk and state.current:
                waiting.append(state.current)
                state.current = None
            self.finish(state)
        for draft in waiting:
            if self.due(draft) > now:
                state.loose.append(draft)
            else:
                self._finish(state, draft)

    def _replay(self, state: SourceState, unplaced: Draft) -> None:
        for line in unplaced.lines:
            self.take(state, line, unplaced.since)


def _is_sent_back(line: Line) -> bool:
    """A blank line is no record, but a pipeline that otelk8s sits in gets each of its own back."""
    return line.origin is not None and bool(line.origin.entry)


def _piece_of(draft: Draft) -> Piece:
    text = draft.lines[0].text
    header = HEADER.match(text)
    piece = PIECE.match(text, header.start(4) if header else 0)
    if not piece:
        return Piece("text", draft.lines)
    if text.startswith('"', piece.end()):
        return Piece("head", draft.lines)
    return Piece("end" if END.match(text, piece.end()) else "middle", draft.lines)
