"""The marks by which klog text is known."""

import re

_HEADER = r"([IWEF])\d{4} \d\d:\d\d:(\d\d\.\d{6})[ \t]+\d{1,10} ([^\s:\]]{1,200}:\d{1,9})\](?: |$)"
_PIECE = r"Trace\[(\d{1,18})\]: ?"

# Groups: severity, seconds, call site, message.
HEADER = re.compile(_HEADER + "(.*)", re.ASCII | re.DOTALL)
# One line of a block. Group: the block's number.
PIECE = re.compile(_PIECE, re.ASCII)
MARK = re.compile(f"{_HEADER}|{_PIECE}", re.ASCII)

CLOCK = r"(\d\d:\d\d):(\d\d\.\d{3})"
DURATION = r"-?(?:\d{1,9}(?:\.\d{1,9})?(?:ns|[µμu?\ufffd]{1,2}s|Âµs|ms|s|m|h)){1,3}"
END = re.compile(rf"\[({DURATION})\] \[{DURATION}\] END\s*$", re.ASCII)
_ITEM_TAIL = re.compile(rf"\dms \({CLOCK}\)\]*\s*$", re.ASCII)
_TAIL_LENGTH = 400


def ends_an_item(line: str) -> bool:
    """Whether a line closes a step or a block's head, whose fields may have held newlines."""
    if "(total time: " in line:
        return line.rstrip().endswith("):")
    return bool(_ITEM_TAIL.search(line, max(0, len(line) - _TAIL_LENGTH)))


def is_finished(piece: str) -> bool:
    """Whether the text after `Trace[N]: ` needs no more lines."""
    return ends_an_item(piece) or not piece.lstrip().startswith(('"', '---"', '["'))
