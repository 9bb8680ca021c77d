"""Holds the pieces of blocks until each is whole or has waited long enough."""

from zlib import crc32

from otelk8s.klog.grammar import ITEM, OLD_STEP, Unparsable, read_duration, read_end, read_head
from otelk8s.klog.lines import Fragment, Line, Piece, SourceState, Tally
from otelk8s.klog.records import RecordMaker
from otelk8s.klog.syntax import HEADER, PIECE
from otelk8s.model.limits import Limits
from otelk8s.model.timestamps import MILLISECOND, SECOND

SETTLE_SECONDS = 0.5
_REMEMBERED_BLOCKS = 64
_RANKS = {"head": 0, "middle": 1, "text": 1, "end": 2}


def text_after_number(text: str) -> str:
    header = HEADER.match(text)
    piece = PIECE.match(text, header.start(4) if header else 0)
    return text[piece.end() :] if piece else text


def _body(piece: Piece) -> str:
    first = text_after_number(piece.lines[0].text)
    return first if len(piece.lines) == 1 else "\n".join([first, *(line.text for line in piece.lines[1:])])


def remember(state: SourceState, number: int, head: str) -> None:
    released = state.released
    released[number] = crc32(head[:80].encode())
    if len(released) > 2 * _REMEMBERED_BLOCKS:
        state.released = dict(list(released.items())[-_REMEMBERED_BLOCKS:])


class Fragments:
    def __init__(self, maker: RecordMaker, limits: Limits, tally: Tally, hold_seconds: float, *, ordered: bool) -> None:
        self._maker = maker
        self._limits = limits
        self._tally = tally
        self._hold = hold_seconds
        self._ordered = ordered

    def add(self, state: SourceState, number: int, piece: Piece, now: float) -> None:
        fragment = state.fragments.get(number)
        if fragment and self._repeats(fragment, piece):
            self._tally.repeated += len(piece.lines)
            return
        if fragment and _is_of_another_block(fragment, piece):
            self.release(state, number)
            fragment = None
        if not fragment:
            if len(state.fragments) >= self._limits.open_blocks:
                self._tally.past_limits.append("open_blocks")
                self.release(state, next(iter(state.fragments)))
            fragment = state.fragments[number] = Fragment([], state.clock.last, opened=now)
        if piece.kind == "head":
            fragment.head = len(fragment.pieces)
        elif piece.kind == "end":
            fragment.end = len(fragment.pieces)
        fragment.pieces.append(piece)
        if len(fragment.pieces) >= self._limits.record_lines:
            self._tally.past_limits.append("record_lines")
            self.release(state, number)
        elif piece.kind == "end" and self._came_at_once(fragment):
            self.release(state, number)
        else:
            late = fragment.head < 0 and number in state.released
            ready = late or (fragment.head >= 0 and (fragment.end >= 0 or _is_whole_without_end(fragment)))
            fragment.due = max(now, fragment.opened) + SETTLE_SECONDS if ready else fragment.opened + self._hold

    def expire(self, state: SourceState, now: float) -> None:
        for number in [number for number, fragment in state.fragments.items() if fragment.due <= now]:
            fragment = state.fragments[number]
            deadline = fragment.opened + self._hold
            if now < deadline and not self._ordered and _lacks_a_middle(state, number, fragment):
                fragment.due = min(deadline, now + SETTLE_SECONDS)
            else:
                self.release(state, number)

    def release(self, state: SourceState, number: int) -> None:
        fragment = state.fragments.pop(number)
        pieces = _in_order(fragment)
        lines = [line for piece in pieces for line in piece.lines]
        record = self._maker.from_lines(state, lines, 0)
        bodies = [_body(piece) for piece in pieces if piece.kind != "text"]
        stamp = lines[0].stamp
        went_out = state.released.get(number)
        if went_out is not None and (
            fragment.head < 0 or (fragment.end < 0 and went_out == _checksum(lines[0], fragment))
        ):
            self._tally.late_pieces += 1
            record.time = self._maker.time_of(state, record.text, stamp) or stamp or fragment.near
            return
        self._maker.add_block(state, record, number, bodies, stamp, fragment.near)
        remember(state, number, lines[0].text)

    def _repeats(self, fragment: Fragment, piece: Piece) -> bool:
        """An OTLP retry has no chunk id. Inside one chunk, equal lines are real."""
        line = piece.lines[0]
        if fragment.doubled or (piece.kind == "head" and fragment.head >= 0):
            repeated = any(other.lines[0].text == line.text for other in fragment.pieces)
            fragment.doubled |= repeated
            return repeated
        if self._ordered or fragment.pieces[0].lines[0].run == line.run == fragment.pieces[-1].lines[0].run:
            return False
        held = (other.lines[0] for other in fragment.pieces)
        return any(other.text == line.text and other.stamp == line.stamp and other.run != line.run for other in held)

    def _came_at_once(self, fragment: Fragment) -> bool:
        first, last = fragment.pieces[0].lines[0], fragment.pieces[-1].lines[0]
        if fragment.head != 0:
            return False
        if self._ordered:
            # An export with whole-second times may have shuffled the lines of that second.
            return not last.stamp or last.stamp % SECOND != 0
        return first.run == last.run


def _checksum(head: Line, fragment: Fragment) -> int | None:
    """An old block with no END may be whole, and so may go out again like any other that is sent twice."""
    return None if _is_whole_without_end(fragment) else crc32(head.text[:80].encode())


def _is_of_another_block(fragment: Fragment, piece: Piece) -> bool:
    """Numbers repeat. A head and an END of one block print the same duration."""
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
    """The old dialect hides a short END, and then the last step ends past half of the total."""
    step = OLD_STEP.match(_body(fragment.pieces[-1]))
    if not step or fragment.head < 0:
        return False
    try:
        return 2 * read_duration(step[1]) >= (read_head(_body(fragment.pieces[fragment.head])).total or 0)
    except Unparsable:
        return False


def _lacks_a_middle(state: SourceState, number: int, fragment: Fragment) -> bool:
    if fragment.head < 0:
        return False
    if any(draft.kind == "piece" and draft.number == number and draft.lines for draft in state.loose):
        return True
    items = [item for piece in fragment.pieces if (item := ITEM.match(_body(piece)))]
    return sum((item[1] == "[") - len(item[7]) for item in items) != 0


def _in_order(fragment: Fragment) -> list[Piece]:
    """By the wrapping's time. In a tie, the head's chunk is first, END's is last, and others go by their clocks."""
    pieces = fragment.pieces
    head_run = pieces[fragment.head].lines[0].run if fragment.head >= 0 else None
    end_run = pieces[fragment.end].lines[0].run if fragment.end >= 0 else None
    if head_run == end_run and 0 <= fragment.end < fragment.head:
        pieces = pieces[::-1]
    clocks: dict[int, str] = {}
    for piece in pieces:
        run = piece.lines[0].run
        if run not in clocks:
            item = ITEM.match(_body(piece))
            clocks[run] = f"{item[5]}:{item[6]}" if item else ""
    arrived_in_order = fragment.head <= 0 and fragment.end in (-1, len(pieces) - 1)

    def position(piece: Piece) -> tuple[int, int, int, str]:
        line = piece.lines[0]
        chunk = 0 if line.run == head_run else 2 if line.run == end_run else 1
        return _RANKS[piece.kind], line.stamp, chunk, "" if arrived_in_order else clocks[line.run]

    return sorted(pieces, key=position)
