"""Whether an export runs backwards in time."""

from collections.abc import Iterable
from itertools import pairwise

from otelk8s.klog.syntax import HEADER, MARK, PIECE

_FEWEST_HEADER_VOTES = 3


def is_newest_first(lines: Iterable[tuple[int, str]]) -> bool:
    """Judge by each line's wrapping time and text. Blocks that end before they begin count most."""
    stamps, headers, block_votes = [], [], 0
    last_piece = ""
    for stamp, text in lines:
        if stamp:
            stamps.append(stamp)
        mark = MARK.search(text, 0, 500)
        if not mark:
            continue
        header = HEADER.match(text, mark.start())
        if header:
            headers.append(text[mark.start() + 1 : header.end(2)])
        if piece := PIECE.match(text, header.start(4) if header else mark.start()):
            is_head = text.startswith('"', piece.end())
            if is_head and last_piece == piece[1]:
                block_votes += 2
            elif not is_head and last_piece == f"head {piece[1]}":
                block_votes -= 2
            last_piece = f"head {piece[1]}" if is_head else piece[1]
    by_stamp = sum((before > after) - (before < after) for before, after in pairwise(stamps))
    by_header = sum((before > after) - (before < after) for before, after in pairwise(headers))
    if by_stamp:
        return by_stamp > 0
    return block_votes + (by_header if abs(by_header) >= _FEWEST_HEADER_VOTES else 0) > 0
