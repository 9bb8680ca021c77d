"""Blocks that print the same names, keys and brackets share a template, whose one pattern finds all their values."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import count

import msgspec

from otelk8s.klog.columns import with_digits
from otelk8s.klog.fields import KEY, KNOWN_KEYS, read_fields
from otelk8s.klog.grammar import ITEM
from otelk8s.klog.syntax import END

SIGHTINGS = 8  # making a template costs about as much as reading this many blocks plainly
_MOST_TEMPLATES = 256
_MOST_VARIANTS = 8  # of one list of names
_MOST_LINES = 32
_LONGEST_PATTERN = 6000

_NAMES = re.compile(r'\]: ( *+[-\[]*+"[^"]{0,200}+)"')
_HEAD = re.compile(r'Trace\[\d+\]: "([^"]*)"(.*) \(\d\d-\S+ \S+\) \(total time: \d+ms\):')
_PLAIN_NAME = re.compile(r'[^"\\\]#:]{0,200}')

_NO_COMMA, _WITH_COMMAS = "[^,]*+", f"[^,]*+(?:,(?!{KEY}:)[^,]*+)*+"
_LAST_WORD, _LAST_WORDS = "[^, ]*+", rf"[^,\n]*(?:,(?!{KEY}:)[^,\n]*){{0,64}}"  # gives back what follows it on its line
# What follows the fields. Groups: day, minute, seconds; and milliseconds, minute, seconds.
_STARTED = r" \((##-...-####) (?!2[4-9])([012]#:[0-5]#):(##\.###)\) \(total time: #{1,8}+ms\):"
_TOOK = r" (-?[1-9]#{0,8}+|0)ms \((##:##):(##\.###)\)"
_FIRST_LINE = r"Trace\[(?P<number>[1-9]#{0,17}+)\]: "
_NEXT_LINE = r"\nTrace\[(?P=number)\]: "
# Groups: whole minutes, the rest, and `m` where that is in milliseconds.
_ENDED = r"\[(?P<m>#{1,2}+m|)(?P<s>#{1,3}+\.#{1,9}+)(?P<u>m?)s\] \[(?P=m)(?P=s)(?P=u)s\] END(?!.)"


class Item(msgspec.Struct):
    name: str
    keys: tuple[str, ...]
    nests: bool  # a trace, and not a step
    items: "list[Item]" = []

    @property
    def depth(self) -> int:
        return max((1 + item.depth for item in self.items if item.nests), default=0)


class Template(msgspec.Struct):
    """The pattern's groups are the block's number, then for each line its fields' values and what follows them."""

    serial: int
    match: Callable[[str], re.Match[str] | None]
    root: Item
    lines: int
    depth: int


def _fields_pattern(fields: dict[str, str]) -> str:
    """Each value gets the fastest pattern that fits this one. Another that it does not fit makes a variant."""
    patterns = {key: _WITH_COMMAS if "," in value else _NO_COMMA for key, value in fields.items()}
    for key, value in list(fields.items())[-1:]:
        patterns[key] = _LAST_WORDS if "," in value or " " in value else _LAST_WORD
    return " " + ",".join(f"{key}:({pattern})" for key, pattern in patterns.items()) if fields else ""


def _describe(message: str) -> tuple[str, list[Item]] | None:
    """The pattern of the block that a message starts with, if it is a usual one, and an item for each line but END."""
    first, *others = message.split("\n", _MOST_LINES)[:_MOST_LINES]
    head = _HEAD.fullmatch(first)
    if not head:
        return None
    fields = read_fields(head[2][1:])
    printed = [Item(head[1], tuple(fields), nests=True)]
    pattern = f'{_FIRST_LINE}"{re.escape(head[1])}"{_fields_pattern(fields)}{_STARTED}'
    parents = printed[:]
    for text in (line.partition("]: ")[2] for line in others):
        if END.match(text) and len(parents) == 1 and all(map(_is_plain, printed)):
            return (pattern + _NEXT_LINE + _ENDED, printed) if len(pattern) <= _LONGEST_PATTERN else None
        found = ITEM.fullmatch(text)
        if not found:
            break
        fields, closers = read_fields(found[3][1:]), found[7]
        printed.append(item := Item(found[2], tuple(fields), nests=found[1] == "["))
        parents[-1].items.append(item)
        parents += [item] if item.nests else []
        if len(closers) >= len(parents):
            break
        del parents[len(parents) - len(closers) :]
        pattern += _NEXT_LINE + re.escape(text[: found.start(3)]) + _fields_pattern(fields) + _TOOK + re.escape(closers)
    return None


def _is_plain(item: Item) -> bool:
    """Whether a key that is not known starts a field depends on the values around it."""
    return bool(_PLAIN_NAME.fullmatch(item.name)) and KNOWN_KEYS.issuperset(item.keys)


class Templates:
    """Templates by a hash of their names, since a collision only costs a match. Starts again when full."""

    def __init__(self) -> None:
        self._by_names: dict[int, dict[str, Template]] = {}  # and then by pattern
        self._sightings: Counter[int] = Counter()
        self._serials = count(1)

    def sort(self, messages: Iterable[str]) -> Iterator[tuple[Template, list[int], list[re.Match[str]]]]:
        """Each template that some messages start with, their places, and their matches."""
        groups: dict[int, dict[int, str]] = {}
        for place, message in enumerate(messages):
            if message.startswith("Trace["):
                groups.setdefault(hash((*_NAMES.findall(message),)), {})[place] = message
        for names, left in groups.items():
            for template in self._candidates(names, left):
                matches = {place: match for place, text in left.items() if (match := template.match(text))}
                if matches:
                    yield template, list(matches), list(matches.values())
                if len(matches) == len(left):
                    break
                for place in matches:
                    del left[place]

    def _candidates(self, names: int, left: dict[int, str]) -> Iterator[Template]:
        """Those known, and then a new one for what is left."""
        variants = self._by_names.get(names, {})
        yield from list(variants.values())  # the library may be reading on another thread
        self._sightings[names] += len(left)
        if self._sightings[names] >= SIGHTINGS:
            del self._sightings[names]
            described = _describe(next(iter(left.values())))
            if described and described[0] not in variants and len(variants) < _MOST_VARIANTS:
                yield self._add(names, *described)
        elif len(self._sightings) > 16 * _MOST_TEMPLATES:
            self._sightings.clear()

    def _add(self, names: int, pattern: str, printed: list[Item]) -> Template:
        root = printed[0]
        template = Template(next(self._serials), with_digits(pattern).match, root, len(printed) + 1, root.depth)
        if template.serial % _MOST_TEMPLATES == 0:
            self._by_names.clear()
        self._by_names.setdefault(names, {})[pattern] = template
        return template
