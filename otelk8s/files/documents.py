"""A file's text as lines. A JSON document or CSV table becomes one JSON line for each of its records."""

import csv
import json
import re
from collections.abc import Iterator
from typing import Any

from otelk8s.files.decoding import Unreadable
from otelk8s.klog.syntax import MARK
from otelk8s.wrappings.envelopes import BATCH_KEYS, LINE_KEYS
from otelk8s.wrappings.flattened import split_flattened

IDLE = None
_WINDOW = 1024 * 1024
_PREAMBLE_LINES = 20
_OPENS_A_DOCUMENT = re.compile(r"\s*(?:[\[{][\[{\s]*$|\[\s*[\[{]|\{\s*\")")
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_MEMBER = re.compile(r'"([^"\\]{0,200})"\s*:\s*')
_LINE_BREAK = re.compile(r"\r?\n")
_JSON = json.JSONDecoder(strict=False)


class _Buffer:
    """Text that is read ahead only as far as asked, so that where the input was cut does not matter."""

    def __init__(self, texts: Iterator[str]) -> None:
        self._texts = texts
        self.text = ""
        self.position = 0
        self.failure: Unreadable | None = None

    def more(self) -> str | None:
        """The text that was added: empty while idle, None at the end."""
        try:
            added = next(self._texts, None)
        except Unreadable as failure:
            self.failure, added = failure, None
        if added:
            self.text, self.position = self.text[self.position :] + added, 0
        return added

    def fill(self, size: int) -> None:
        while len(self.text) - self.position < size and self.more() is not None:
            pass

    def first_line(self) -> str:
        while self.text.find("\n", self.position) < 0 and len(self.text) - self.position < _WINDOW:
            if self.more() is None:
                break
        return self.text[self.position : self.position + _WINDOW].partition("\n")[0]


def read_lines(texts: Iterator[str], longest: int) -> Iterator[list[str] | None]:
    """Lists of lines, and IDLE when the input is. What came before a failure is given first."""
    buffer = _Buffer(texts)
    for _ in range(_PREAMBLE_LINES):  # a prompt or a title may stand above a document
        line = buffer.first_line()
        if _OPENS_A_DOCUMENT.match(line) and not _is_one_value(line):
            yield from ([value] for value in _json_values(buffer))
            break
        if dialect := _csv_delimiter(line):
            yield from ([row] for row in _csv_rows(buffer, dialect, longest))
            break
        if not buffer.text.startswith("\n", buffer.position + len(line)) or MARK.search(line) or "\r" in line[:-1]:
            break
        buffer.position += len(line) + 1
        yield [line.rstrip("\r")]
    yield from _plain_lines(buffer, longest)
    if buffer.failure:
        raise buffer.failure


def _is_one_value(line: str) -> bool:
    try:
        return not line[_JSON.raw_decode(line, len(line) - len(line.lstrip()))[1] :].strip()
    except (ValueError, RecursionError):
        return False


def _plain_lines(buffer: _Buffer, longest: int) -> Iterator[list[str] | None]:
    window = min(longest, _WINDOW)
    while True:
        if "\n" not in buffer.text[buffer.position : buffer.position + window]:
            if len(buffer.text) - buffer.position >= window:
                yield _cut_long_line(buffer, window, longest)
            elif (added := buffer.more()) is None:
                break
            elif not added:
                yield IDLE
            continue
        end = buffer.text.rfind("\n", buffer.position, buffer.position + window)
        whole, buffer.position = buffer.text[buffer.position : end], end + 1
        yield _split(whole)
    if rest := buffer.text[buffer.position :]:
        yield _split(rest)


def _split(text: str) -> list[str]:
    if "\r" not in text:
        return text.split("\n")
    lines = [line.rstrip("\r") for line in text.split("\n")]
    # A lone CR ends a line only where a klog line follows it.
    return [part for line in lines for part in (line.split("\r") if _has_cr_breaks(line) else [line])]


def _has_cr_breaks(line: str) -> bool:
    return "\r" in line and any(MARK.search(part, 0, 500) for part in line.split("\r")[1:])


def _cut_long_line(buffer: _Buffer, window: int, longest: int) -> list[str]:
    """A flattened log is one line of any length."""
    start = buffer.text[buffer.position : buffer.position + window]
    if start.startswith(("{", "[")):
        *parts, last = [start]
    else:
        *parts, last = (
            start.split("\r") if _has_cr_breaks(start) else split_flattened(start, wrapped=not MARK.match(start))
        )
    if parts:
        buffer.position += len(start) - len(last)
        return parts
    while buffer.text.find("\n", buffer.position) < 0 and len(buffer.text) - buffer.position < longest:
        if buffer.more() is None:
            break
    line, newline, _ = buffer.text[buffer.position : buffer.position + longest].partition("\n")
    buffer.position += len(line) + len(newline)
    return [line.rstrip("\r")]


def _json_values(buffer: _Buffer) -> Iterator[str]:
    """Stops at the first text that is not JSON, which is then read as lines.

    An array is entered, and so is an object too large to hold, whose keys so far are kept with each of its events.
    """
    open_values: list[dict[str, Any] | None] = []  # None for an array
    while True:
        buffer.fill(2 * _WINDOW)
        gap = _BETWEEN_VALUES.match(buffer.text, buffer.position)
        buffer.position = gap.end() if gap else buffer.position
        text, position = buffer.text, buffer.position
        if open_values and text.startswith(("]", "}"), position):
            open_values.pop()
            buffer.position += 1
            continue
        inside = open_values[-1] if open_values else None
        member = _MEMBER.match(text, position) if inside is not None else None
        position = member.end() if member else position
        value, end = _decode_within_window(text, position)
        if text.startswith("[", position) and not (open_values and end and not member):
            open_values.append(None)
            buffer.position = position + 1
        elif end and inside is not None and member and member[1] not in BATCH_KEYS:
            inside[member[1]], buffer.position = value, end
        elif end and (open_values or isinstance(value, dict)):
            shared = {key: item for each in open_values for key, item in (each or {}).items() if isinstance(item, str)}
            buffer.position = end
            if shared or isinstance(value, str):
                yield json.dumps({**shared, "events": [value]})
            else:
                yield _LINE_BREAK.sub(" ", text[position:end])
        elif text.startswith("{", position) and len(text) - position > _WINDOW and _holds_a_batch(text, position):
            open_values.append({})
            buffer.position = position + 1
        else:
            return


def _decode_within_window(text: str, position: int) -> tuple[Any, int]:
    try:
        value, end = _JSON.raw_decode(text, position)
    except (ValueError, RecursionError):
        return None, 0
    return (value, end) if end - position <= _WINDOW else (None, 0)


def _holds_a_batch(text: str, position: int) -> bool:
    start = text[position : position + 2000]
    return any(re.search(rf'"{key}"\s*:\s*[\[{{]', start) for key in BATCH_KEYS)


def _csv_delimiter(line: str) -> str:
    for delimiter in ",;\t":
        names = [name.strip('"\r') for name in line[:2000].split(delimiter)]
        if len(names) > 1 and not set(names).isdisjoint(LINE_KEYS) and not MARK.search(line):
            return delimiter
    return ""


def _csv_rows(buffer: _Buffer, delimiter: str, longest: int) -> Iterator[str]:
    lines = (line + "\n" for batch in _plain_lines(buffer, longest) for line in batch or ())
    csv.field_size_limit(max(csv.field_size_limit(), longest))
    try:
        for row in csv.DictReader(lines, delimiter=delimiter, restkey="rest"):
            yield json.dumps({"stream": "", **row})
    except csv.Error as error:
        raise Unreadable(f"it starts as CSV and does not go on so ({error})") from None
    buffer.position = len(buffer.text)
