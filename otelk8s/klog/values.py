"""Structured klog: a quoted message, then `key=value` pairs."""

import re

QUOTED = r'"([^"\\]*+(?:\\.[^"\\]*+)*+)"'

_QUOTED = re.compile(QUOTED, re.DOTALL)
_ESCAPE = re.compile(rb"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-3][0-7]{2}|.)", re.DOTALL)
_SHORT_ESCAPES = dict(zip(b'abfnrtv\\"', b'\a\b\f\n\r\t\v\\"', strict=True))
_KEY = re.compile(r' ([^\s="]{1,200})=')
_WORD = re.compile(r"\S*")
_BRACKETS = re.compile(rf"[\[\]{{}}]|{QUOTED}")
_VALUE_END = re.compile(r"\n ?>(?= |$)", re.MULTILINE)
_VALUE_INDENT = re.compile(r"^(?:\t| {1,8})", re.MULTILINE)
# The usual values: a quoted string, a flat JSON object, or a word.
IN_QUOTES = r'[^"\\\n]*+(?:\\.[^"\\\n]*+)*+'
BARE = r'\{(?:[^{}\[\]"\\\n]++|"[^"\\\n]*+")*+\}|[^\s"<\[{\\]++'
USUAL = re.compile(rf'"([^"\\]*+)"(?: [^\s="]{{1,200}}+=(?:"{IN_QUOTES}"|{BARE}))*+')
USUAL_PAIR = re.compile(rf' ([^="]++)="?+((?<="){IN_QUOTES}|{BARE})')


def _unescape(match: re.Match[bytes]) -> bytes:
    code = match[1]
    if len(code) == 1:
        return bytes([_SHORT_ESCAPES[code[0]]]) if code[0] in _SHORT_ESCAPES else match[0]
    if code[:1] == b"x":
        return bytes([int(code[1:], 16)])
    if code[:1] in b"uU":
        return chr(min(int(code[1:], 16), 0x10FFFF)).encode(errors="replace")
    return bytes([int(code, 8)])


def unquote(text: str) -> str:
    """The inside of a string as Go's %q writes it."""
    if "\\" not in text:
        return text
    if "\\" not in (plain := text.replace('\\"', '"')):
        return plain
    return _ESCAPE.sub(_unescape, text.encode()).decode(errors="replace")


def _word_end(text: str, start: int) -> int:
    word = _WORD.match(text, start)
    return word.end() if word else start


def _bare_value_end(text: str, start: int) -> int:
    """A bare value ends at a space, unless it is a map, list or struct. -1 where that never closes."""
    end = _word_end(text, start)
    if "{" not in text[start:end] and "[" not in text[start:end]:
        return end
    depth = 0
    for token in _BRACKETS.finditer(text, start):
        if token[1] is None:
            depth += 1 if token[0] in "[{" else -1
            if depth <= 0:
                return _word_end(text, token.end())
    return -1


def _read_value(text: str, start: int) -> tuple[str, int] | None:
    if text.startswith('"', start):
        quoted = _QUOTED.match(text, start)
        return (unquote(quoted[1]), quoted.end()) if quoted else None
    if text.startswith("<\n", start):
        close = _VALUE_END.search(text, start)
        inside = text[start + 2 : close.start() if close else None]
        return _VALUE_INDENT.sub("", inside), close.end() if close else len(text)
    end = _bare_value_end(text, start)
    return (text[start:end], end) if end >= 0 else None


def read_pairs(text: str, position: int = 0) -> tuple[dict[str, str], str]:
    """The pairs from a position on, each after a space, and the text that is left over."""
    pairs: dict[str, str] = {}
    leftover = []
    while key := _KEY.search(text, position):
        if text.find("\n", position, key.start()) >= 0:
            break  # a stack trace or other text follows the record's own line
        value = _read_value(text, key.end())
        if value is None:
            break
        repeated = key[1] in pairs
        leftover.append(text[position : value[1] if repeated else key.start()])
        pairs.setdefault(key[1], value[0])
        position = value[1]
    return pairs, "".join(leftover) + text[position:]


def read_structured(message: str) -> tuple[str, dict[str, str] | None]:
    """The body and attributes of a message that starts with a quote."""
    if usual := USUAL.fullmatch(message):
        found = USUAL_PAIR.findall(message, usual.end(1))
        pairs = {key: unquote(value) for key, value in found} if "\\" in message else dict(found)
        if len(pairs) == len(found):
            return usual[1], pairs or None
    return read_structured_slowly(message)


def read_structured_slowly(message: str) -> tuple[str, dict[str, str] | None]:
    quoted = _QUOTED.match(message)
    if not quoted:
        return message, None
    pairs, leftover = read_pairs(message, quoted.end())
    if not pairs and leftover.partition("\n")[0].strip():
        return message, None  # prose that happens to start with a quoted word
    return unquote(quoted[1]) + leftover.rstrip(), pairs or None
