"""Work on a whole run's values in one call, which costs a fraction of a call for each."""

import re
from collections.abc import Sequence

import msgspec

from otelk8s.model.timestamps import SECOND

# `seconds_ahead` puts a 1 before each number, since JSON takes none that starts with 0.
AHEAD = 100 * SECOND

_decode = msgspec.json.Decoder(list[int]).decode


def with_digits(pattern: str) -> re.Pattern[str]:
    """`#` stands for a digit. Spelled out, digits match faster than with a count or a class's name."""
    return re.compile(pattern.replace("#", "[0-9]"))


def integers(texts: Sequence[str]) -> list[int]:
    """Of numbers with no leading zero."""
    return _decode(f"[{','.join(texts)}]")


def seconds_ahead(texts: Sequence[str]) -> list[int]:
    """Seconds of one width, such as `07.216570`, in nanoseconds plus AHEAD."""
    if not texts:
        return []
    zeros = "0" * (len("00.000000000") - len(texts[0]))
    return _decode(f"[1{f'{zeros},1'.join(texts).replace('.', '')}{zeros}]")
