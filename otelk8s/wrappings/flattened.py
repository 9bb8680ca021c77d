"""Logs whose newlines have become spaces."""

import re

from otelk8s.klog.syntax import MARK
from otelk8s.klog.values import QUOTED
from otelk8s.model.timestamps import ISO_TIME

_QUOTED = re.compile(QUOTED)
_NEXT_MARK = re.compile(rf"(?<=[ \t])(?:{MARK.pattern})", re.ASCII)
_WRAPPING_BEFORE = re.compile(
    rf"(?<= )(?:\[pod/\S+\] )?(?:{ISO_TIME} (?:std(?:out|err) [FP] )?)?"
    r"(?:(?:[A-Z][a-z]{2} +\d\d? \d\d:\d\d:\d\d )?\S+ \S+\[\d+\]: )?$",
    re.ASCII,
)
_LONGEST_WRAPPING = 300
_THREAD = re.compile(r"\s+(\d+) ")


def may_be_flattened(message: str) -> bool:
    return "Trace[" in message or "] " in message


def split_flattened(text: str, *, wrapped: bool = False) -> list[str]:
    """Cut text that starts with a klog header or a block's line wherever another starts."""
    first = MARK.match(text)
    header = first if first and first[1] else None
    previous_end = first.end() if first else 0
    cuts = [0]
    scanned = 0
    for mark in _NEXT_MARK.finditer(text, previous_end):
        start = mark.start()
        opens_the_message = header is not None and start == header.end() and not mark[1]
        previous_end, before = mark.end(), previous_end
        if opens_the_message:
            continue
        scanned = _past_quoted_values(text, max(scanned, cuts[-1]), start)
        if scanned > start or (mark[1] and header and _is_quotation(text, header, mark)):
            continue
        if mark[1]:
            header = mark
        if wrapped and (wrapping := _WRAPPING_BEFORE.search(text, max(before, start - _LONGEST_WRAPPING), start)):
            start = wrapping.start()
        cuts.append(start)
    ends = [cut - 1 for cut in cuts[1:]]
    return [text[start:end] for start, end in zip(cuts, [*ends, len(text)], strict=True)]


def _past_quoted_values(text: str, position: int, limit: int) -> int:
    """The end of the `key="..."` value that holds `limit`, else `limit`."""
    while (opening := text.find('="', position, limit)) >= 0:
        value = _QUOTED.match(text, opening + 1)
        if value and value.end() > limit and text[value.end() : value.end() + 1] not in ("", " "):
            value = None  # its own quote was cut off, and this one opens another value
        position = value.end() if value else opening + 2
    return max(position, limit)


def _is_quotation(text: str, header: re.Match[str], mark: re.Match[str]) -> bool:
    """A record may quote another process's output, which was written before it."""
    ours, theirs = (_THREAD.match(text, found.end(2)) for found in (header, mark))
    same_process = ours and theirs and ours[1] == theirs[1]
    return not same_process and text[mark.start() + 1 : mark.end(2)] < text[header.start() + 1 : header.end(2)]
