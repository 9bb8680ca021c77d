"""A call site or step prints the same keys each time, so one match made for those keys finds all their values."""

import re
from collections.abc import Callable, Iterable

_MOST_SHAPES = 256  # each costs a millisecond to compile
_MOST_NAMES = 2048
_LONGEST_NAME = 256
_LONGEST_PATTERN = 4096

# A pattern's `fullmatch`, and each key with its group.
Shape = tuple[Callable[[str], re.Match[str] | None], tuple[tuple[str, int], ...]]


class Shapes:
    def __init__(self) -> None:
        self.last: dict[str, Shape] = {}  # by the name of what printed it
        self._compiled: dict[str, Shape] = {}

    def learn(self, name: str, pattern: str, keys: Iterable[str], first_group: int = 1) -> None:
        if len(name) > _LONGEST_NAME or len(pattern) > _LONGEST_PATTERN:
            return
        if pattern not in self._compiled:
            if len(self._compiled) >= _MOST_SHAPES:
                return
            groups = tuple((key, group) for group, key in enumerate(keys, first_group))
            self._compiled[pattern] = re.compile(pattern).fullmatch, groups
        if len(self.last) >= _MOST_NAMES:
            self.last.clear()
        self.last[name] = self._compiled[pattern]
