"""A JSON document of any size, as one line for each of its records."""

import re
from collections.abc import Generator, Iterator
from typing import Any

import ijson
import msgspec

from otelk8s.files.decoding import Unreadable
from otelk8s.files.lines import WINDOW, Buffer
from otelk8s.wrappings.envelopes import BATCH_KEYS, events_of, read_json

_OPENING = re.compile(r'\s*+(?:[\[{][\[{\s]*+$|\[\s*+[\[{]|\{\s*+")')  # `[`, `[{"a": 1},` or `{"events": [`
_UP_TO_A_CLOSING = re.compile(r"[^\]}]{1,4096}[\]}]?|[\]}]")
# ijson's name for the place of a batch's item: `item`, `events.item` or `data.result.item`.
_BATCH_ITEM = re.compile(rf"(?:(?:item\.)?(?:{'|'.join(BATCH_KEYS)})\.)*item")
_JSON = msgspec.json.Encoder(decimal_format="number")


def opens_json(line: str) -> bool:
    """Whether JSON starts here that is more than one value on one line, which is read as any other line is."""
    return bool(_OPENING.match(line)) and read_json(line) is None


def json_lines(buffer: Buffer) -> Generator[list[str], None, bool]:
    """Read one JSON value. Returns False, and leaves the text unread, if it turns out not to be JSON."""
    document = ijson.ObjectBuilder()
    held: list[str] = []  # the text since records last went out
    length, has_records, is_whole = 0, False, True
    try:
        for piece, closed in _parse(buffer, document, held):
            length += len(piece)
            if closed and _BATCH_ITEM.fullmatch(closed):
                has_records = True
                if length > WINDOW * closed.count("item"):  # an inner batch is split only if it is large itself
                    yield record_lines(document.value)
                    _forget_records(document.value, closed)
                    held.clear()
                    length, is_whole = 0, False
    except ijson.JSONError as error:
        if not has_records:
            buffer.text, buffer.position = "".join(held) + buffer.text[buffer.position :], 0
            return False
        yield record_lines(document.value)
        raise Unreadable("its JSON is cut off or damaged") from error
    if is_whole and isinstance(document.value, dict):
        yield [re.sub(r"\r?\n", " ", "".join(held).strip())]
    else:
        yield record_lines(document.value)
    after = buffer.next_line(100)
    buffer.position += len(after) - len(after.lstrip(", \t\r\n"))
    return True


def _parse(buffer: Buffer, document: Any, held: list[str]) -> Iterator[tuple[str, str]]:
    """Build the document piece by piece. Yields each piece, and the place of the object or array that it closes.

    A piece ends at a closing bracket, so the text after the document stays unread.
    """
    tokens = ijson.sendable_list()
    parser = ijson.parse_coro(tokens)
    while buffer.position < len(buffer.text) or buffer.more() is not None:
        if match := _UP_TO_A_CLOSING.match(buffer.text, buffer.position):
            buffer.position = match.end()
            held.append(match[0])
            parser.send(match[0].encode())
            closed = None
            for place, token, value in tokens:
                document.event(token, value)
                closed = place if token in ("end_map", "end_array") else None
            tokens.clear()
            if closed == "":
                return
            yield match[0], closed or ""
    parser.close()


def record_lines(document: Any) -> list[str]:
    return [event if isinstance(event, str) else _JSON.encode(event).decode() for event in events_of(document, {})]


def _forget_records(value: Any, place: str) -> None:
    """Empty the batch whose item has just closed. The keys around it stay, because its further items need them."""
    for step in place.split(".")[:-1]:
        if isinstance(value, list):
            del value[:-1]
        value = value[-1] if isinstance(value, list) else value[step]
    value.clear()
