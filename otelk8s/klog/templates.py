"""Blocks that print the same names, keys and brackets share a template, whose one pattern finds all their values."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import count

import msgspec

from otelk8s.klog.columns import with_digits
from otelk8s.klog.fields import KEY, KNOWN_KEYS, NEXT_KEY
from otelk8s.model.records import Block, Step, Trace
from otelk8s.model.timestamps import MILLISECOND, MINUTE, SECOND

FEWEST_ALIKE = 8  # in one run; fewer are read faster one by one
_MOST_TEMPLATES = 256
_MOST_VARIANTS = 8  # of one list of names
_LONGEST_PATTERN = 6000

FIRST_LINE, NEXT_LINE = r"Trace\[(?P<number>[1-9]#{0,17}+)\]: ", r"\nTrace\[(?P=number)\]: "
# What follows the fields. Groups: day, minute, seconds; and milliseconds, minute, seconds.
STARTED = r" \((##-...-####) (?!2[4-9])([012]#:[0-5]#):(##\.###)\) \(total time: #{1,8}+ms\):"
TOOK = r" (-?[1-9]#{0,8}+|0)ms \((##:##):(##\.###)\)"
# Groups: the arguments of `duration_of`.
ENDED = r"\[(?P<m>#{1,2}+m|)(?P<s>#{1,3}+\.#{1,9}+)(?P<u>m?)s\] \[(?P=m)(?P=s)(?P=u)s\] END(?!.)"

_NO_COMMA, _WITH_COMMAS = "[^,]*+", f"[^,]*+(?:,(?!{KEY}:)[^,]*+)*+"
_LAST_WORD, _LAST_WORDS = "[^, ]*+", rf"[^,\n]*(?:,(?!{KEY}:)[^,\n]*){{0,64}}"  # gives back what follows it on its line
_NAMES = re.compile(r'\]: ( *+[-\[]*+"[^"]{0,200}+)"')


def duration_of(whole_minutes: str, rest: str, in_milliseconds: str) -> int:
    part = round(float(rest) * (MILLISECOND if in_milliseconds else SECOND))
    return int(whole_minutes[:-1]) * MINUTE + part if whole_minutes else part


class Item(msgspec.Struct):
    name: str
    keys: tuple[str, ...]
    nests: bool  # a trace, and not a step
    items: "list[Item]"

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


def _outline(item: Step | Trace) -> Item:
    below = list(map(_outline, item.items)) if type(item) is Trace else []
    return Item(item.name, tuple(item.fields), type(item) is Trace, below)


def _is_plain(item: Step | Trace) -> bool:
    """Whether what looks like a key starts a field can depend on the values around it. `#` stands for a digit."""
    sure = KNOWN_KEYS.issuperset(item.fields) and not any(map(NEXT_KEY.search, item.fields.values()))
    return sure and "#" not in item.name and (type(item) is Step or all(map(_is_plain, item.items)))


def _named(item: Step | Trace) -> str:
    """Each value gets the fastest pattern that fits this one. Another that it does not fit makes a variant."""
    patterns = {key: _WITH_COMMAS if "," in value else _NO_COMMA for key, value in item.fields.items()}
    for key, value in list(item.fields.items())[-1:]:
        patterns[key] = _LAST_WORDS if "," in value or " " in value else _LAST_WORD
    fields = ",".join(f"{key}:({pattern})" for key, pattern in patterns.items())
    return f'"{re.escape(item.name)}" {fields}'.rstrip()


def _lines_below(trace: Trace) -> str:
    return "".join(
        rf"{NEXT_LINE} *+\[{_named(item)}{TOOK}{_lines_below(item)}\]"
        if type(item) is Trace
        else f"{NEXT_LINE} *+---{_named(item)}{TOOK}"
        for item in trace.items
    )


class Templates:
    """Templates by a hash of their names, since a collision only costs a match. Starts again when full."""

    def __init__(self) -> None:
        self._by_names: dict[int, dict[str, Template]] = {}  # and then by pattern
        self._serials = count(1)

    def sort(
        self, messages: Sequence[str], read: Callable[[str], Block | None]
    ) -> Iterator[tuple[Template, list[int], list[re.Match[str]]]]:
        """Each template that many messages start with, their places, and their matches."""
        groups: dict[int, dict[int, str]] = {}
        for place, message in enumerate(messages if len(messages) >= FEWEST_ALIKE else ()):
            groups.setdefault(hash((*_NAMES.findall(message),)), {})[place] = message
        for names, left in groups.items():
            known = list(self._by_names.get(names, {}).values())
            while len(left) >= FEWEST_ALIKE:
                template = known.pop(0) if known else self._add(names, read(next(iter(left.values()))))
                if not template:
                    break
                matches = {place: match for place, text in left.items() if (match := template.match(text))}
                if matches:
                    yield template, list(matches), list(matches.values())
                left = {place: text for place, text in left.items() if place not in matches}

    def _add(self, names: int, block: Block | None) -> Template | None:
        if not block or not _is_plain(block.root):
            return None
        pattern = f"{FIRST_LINE}{_named(block.root)}{STARTED}{_lines_below(block.root)}{NEXT_LINE}{ENDED}"
        variants = self._by_names.get(names, {})
        if pattern in variants or len(variants) >= _MOST_VARIANTS or len(pattern) > _LONGEST_PATTERN:
            return None
        root, lines = _outline(block.root), pattern.count(NEXT_LINE) + 1
        template = Template(next(self._serials), with_digits(pattern).match, root, lines, root.depth)
        if template.serial % _MOST_TEMPLATES == 0:
            self._by_names.clear()
        self._by_names.setdefault(names, {})[pattern] = template
        return template
