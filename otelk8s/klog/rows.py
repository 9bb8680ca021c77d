"""A run's lines, cut at every usual klog header by one call."""

import re
from collections.abc import Iterator

from otelk8s.klog.columns import seconds_ahead, with_digits
from otelk8s.klog.records import TELLING

_MINUTE, _SECONDS, _THREAD = "#### ##:##", r"##\.######", " ++#{1,10}+ "
_SITE, _CLOSE = "[a-zA-Z0-9_./-]{1,200}+:#{1,9}+", rf"\] (?!{'|'.join(TELLING)})"
_AFTER_MINUTE = f":({_SECONDS}){_THREAD}({_SITE}){_CLOSE}"
_HEADER = with_digits(rf"\n([IWEF])({_MINUTE}){_AFTER_MINUTE}")
_INFO_LINE = rf"I\1:{_SECONDS}{_THREAD}{_SITE}{_CLOSE}.*+\n"
_HEADER_AFTER_INFO = with_digits(rf"\n(?=.({_MINUTE}))((?:{_INFO_LINE}){{0,500}})([IWEF])\1{_AFTER_MINUTE}")
_ODD_CHARACTERS = "\n\r\x1b\xa0"
_ODD = re.compile(f"[{_ODD_CHARACTERS}]")

# INFO lines of the same minute that stand before the header, its severity, day and minute, seconds (see
# `seconds_ahead`) and call site, and all the text up to the next row.
Row = tuple[str, str, str, int, str, str]


def cut_into_rows(texts: list[str], *, past_info: bool = False) -> tuple[int, Iterator[Row], list[str]]:
    """How many lines stand before the first row, the rows, and the messages of several lines among them.

    The last row ends in one more, empty line, since the next chunk may continue it.
    """
    text = "\n".join(["", *texts, ""])
    if past_info:
        parts = _HEADER_AFTER_INFO.split(text)
        minutes, passed, severities, seconds, sites, messages = (parts[column::6] for column in range(1, 7))
    else:
        parts = _HEADER.split(text)
        severities, minutes, seconds, sites, messages = (parts[column::5] for column in range(1, 6))
        passed = [""] * len(messages)
    rows = zip(passed, severities, minutes, seconds_ahead(seconds), sites, messages, strict=True)
    return min(parts[0].count("\n"), len(texts)), rows, [message for message in messages if "\n" in message]


def without_odd_lines(texts: list[str], joined: str, longest: int) -> list[str]:
    """A line that needs cleaning or cutting is made empty, so that no row starts at it and no block holds it."""
    if len(joined) > longest or any(character in joined for character in _ODD_CHARACTERS):
        return ["" if len(text) > longest or _ODD.search(text) else text for text in texts]
    return texts
