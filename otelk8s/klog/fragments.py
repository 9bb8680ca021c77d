"""Holds the pieces of blocks until each block is whole or has waited long enough."""

import math

from otelk8s.klog.blocks import is_last_old_step, read_end, read_head
from otelk8s.klog.grammar import ITEM, OLD_STEP, Unparsable, opening_of, read_duration
from otelk8s.klog.lines import Tally
from otelk8s.klog.options import ReadOptions
from otelk8s.klog.records import Framed, RecordMaker, checksum
from otelk8s.klog.state import SETTLE_SECONDS, Fragment, Piece, SourceState
from otelk8s.model.timestamps import MILLISECOND, SECOND

_RANKS = {"head": 0, "middle": 1, "text": 1, "end": 2}


class Fragments:
    """The rules for `SourceState.fragments`."""

    def __init__(self, options: ReadOptions, maker: RecordMaker, tally: Tally) -> None:
        self._options = options
        self._maker = maker
        self._tally = tally

    def add(self, state: SourceState, number: int, piece: Piece, now: float) -> None:
        fragment = state.fragments.get(number)
        if fragment and self._repeats(fragment, piece):
            self._tally.repeated += len(piece.lines)
            return
        if fragment and _is_of_another_block(fragment, piece):
            self._release(state, number)
        fragment = state.fragments.get(number) or self._open(state, number, now)
        if piece.kind == "head":
            fragment.head = len(fragment.pieces)
        elif piece.kind == "end":
            fragment.end = len(fragment.pieces)
        fragment.pieces.append(piece)
        if len(fragment.pieces) >= self._options.limits.record_lines:
            self._tally.past_limits.append("record_lines")
            self._release(state, number)
        elif piece.kind == "end" and self._came_at_once(fragment):
            self._release(state, number)
        elif _expects_more(state, number, fragment):
            fragment.due = fragment.opened + self._options.hold_seconds
        else:
            fragment.due = max(now, fragment.opened) + SETTLE_SECONDS

    def _open(self, state: SourceState, number: int, now: float) -> Fragment:
        if len(state.fragments) >= self._options.limits.open_blocks:
            self._tally.past_limits.append("open_blocks")
            self._release(state, next(iter(state.fragments)))
        state.fragments[number] = Fragment([], state.clock.last, opened=now)
        return state.fragments[number]

    def _came_at_once(self, fragment: Fragment) -> bool:
        """Whether no line between a block's head and its END can still be on its way."""
        first, last = fragment.pieces[0].lines[0], fragment.pieces[-1].lines[0]
        if fragment.head != 0:
            return False
        return not may_be_shuffled(last.stamp) if self._options.ordered else first.run == last.run

    def _repeats(self, fragment: Fragment, piece: Piece) -> bool:
        """Whether the piece is already held, as after an OTLP retry. Inside one run, equal lines are real."""
        line = piece.lines[0]
        held = (other.lines[0] for other in fragment.pieces)
        if fragment.doubled or (piece.kind == "head" and fragment.head >= 0):
            repeated = any(other.text == line.text for other in held)
            fragment.doubled |= repeated
            return repeated
        if self._options.ordered or fragment.pieces[0].lines[0].run == line.run == fragment.pieces[-1].lines[0].run:
            return False
        return any(other.text == line.text and other.stamp == line.stamp and other.run != line.run for other in held)

    def due(self, state: SourceState) -> float:
        return min((fragment.due for fragment in state.fragments.values()), default=math.inf)

    def expire(self, state: SourceState, now: float) -> None:
        for number in [number for number, fragment in state.fragments.items() if fragment.due <= now]:
            fragment = state.fragments[number]
            deadline = fragment.opened + self._options.hold_seconds
            if now < deadline and not self._options.ordered and _lacks_a_middle(state, number, fragment):
                fragment.due = min(deadline, now + SETTLE_SECONDS)
            else:
                self._release(state, number)

    def _release(self, state: SourceState, number: int) -> None:
        fragment = state.fragments.pop(number)
        pieces = _in_order(fragment)
        lines = [line for piece in pieces for line in piece.lines]
        if _is_late(state, number, fragment):
            self._maker.add_late_pieces(state, lines, fragment.near)
        else:
            bodies = [_body(piece) for piece in pieces if piece.kind != "text"]
            self._maker.add_block(state, number, Framed.of(lines), bodies, fragment.near)


def may_be_shuffled(stamp: int) -> bool:
    """An export whose times are whole seconds may have the lines of one second in any order."""
    return stamp > 0 and stamp % SECOND == 0


def _body(piece: Piece) -> str:
    """A piece's text after `Trace[N]: `."""
    text = "\n".join([line.text for line in piece.lines])
    return text[opening_of(text).end() :]


def _expects_more(state: SourceState, number: int, fragment: Fragment) -> bool:
    """Whether the head or END is missing, and worth waiting for."""
    if fragment.head < 0:
        return number not in state.released
    return fragment.end < 0 and not _is_whole_without_end(fragment)


def _is_late(state: SourceState, number: int, fragment: Fragment) -> bool:
    """Whether these are only some pieces of a block that has gone out. A whole block that is sent twice goes twice."""
    if number not in state.released:
        return False
    if fragment.head < 0:
        return True
    same_head = state.released[number] == checksum(fragment.pieces[fragment.head].lines[0])
    return same_head and _expects_more(state, number, fragment)


def _is_of_another_block(fragment: Fragment, piece: Piece) -> bool:
    """Numbers repeat. A block has one head and one END, and the two print the same duration."""
    if piece.kind == "end":
        return fragment.end >= 0
    if piece.kind != "head":
        return False
    if fragment.head >= 0 or fragment.end < 0:
        return fragment.head >= 0
    try:
        total, ended = read_head(_body(piece)).total, read_end(_body(fragment.pieces[fragment.end]))
    except Unparsable:
        return True
    return total is not None and ended is not None and abs(total - ended) > MILLISECOND


def _is_whole_without_end(fragment: Fragment) -> bool:
    step = OLD_STEP.match(_body(fragment.pieces[-1]))
    if not step:
        return False
    try:
        total = read_head(_body(fragment.pieces[fragment.head])).total
        return is_last_old_step(read_duration(step["since_start"]), total or 0)
    except Unparsable:
        return False


def _lacks_a_middle(state: SourceState, number: int, fragment: Fragment) -> bool:
    """Whether half of a piece waits among the loose ends, or the brackets of nested traces do not match."""
    if fragment.head < 0:
        return False
    if any(draft.kind == "piece" and draft.number == number and draft.lines for draft in state.loose):
        return True
    items = [item for piece in fragment.pieces if (item := ITEM.match(_body(piece)))]
    return sum(item["opener"] == "[" for item in items) != sum(len(item["closers"]) for item in items)


def _in_order(fragment: Fragment) -> list[Piece]:
    """The pieces by their stamps. In a tie, the head's run is first, END's is last, and others go by their clocks."""
    pieces = fragment.pieces
    head_run = pieces[fragment.head].lines[0].run if fragment.head >= 0 else None
    end_run = pieces[fragment.end].lines[0].run if fragment.end >= 0 else None
    if head_run == end_run and 0 <= fragment.end < fragment.head:  # a newest-first export
        pieces = pieces[::-1]
    places = {end_run: 1, head_run: -1}
    clocks: dict[int, tuple[str, ...]] = {}  # the time that each run's first piece prints
    arrived_in_order = fragment.head <= 0 and fragment.end in (-1, len(pieces) - 1)
    if not arrived_in_order:
        for piece in reversed(pieces):
            item = ITEM.match(_body(piece))
            clocks[piece.lines[0].run] = item.group("minute", "seconds") if item else ()

    def position(piece: Piece) -> tuple[int, int, int, tuple[str, ...]]:
        line = piece.lines[0]
        return _RANKS[piece.kind], line.stamp, places.get(line.run, 0), clocks.get(line.run, ())

    return sorted(pieces, key=position)
