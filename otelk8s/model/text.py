"""Escapes and formats text for display, so that a log's content cannot act on a terminal."""

import re

# Control characters such as ESC, line separators, marks that reverse the text's direction, and lone surrogates.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, longest: int = 2000) -> str:
    """One line, with every control character spelled out."""
    cut = text if len(text) <= longest else text[: longest - 3] + "..."
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), cut)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def duration(nanoseconds: int) -> str:
    seconds = nanoseconds / 1e9
    if abs(seconds) < 1:
        return f"{int(seconds * 1000)} ms"
    if abs(seconds) < 120:
        return f"{seconds:.2f} s" if abs(seconds) < 10 else f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if abs(seconds) < 7200 else f"{seconds / 3600:.1f} h"
