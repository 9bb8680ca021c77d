"""Which keys can stand in one record."""

from collections.abc import Mapping
from typing import Any


def clashes(key: str, fields: Mapping[Any, Any]) -> bool:
    """Whether a key is taken, or is `a.b` beside a plain `a`, which Elasticsearch refuses: it reads a dot as a map."""
    if key in fields:
        return True
    parent = key.partition(".")[0]
    return parent in fields and not isinstance(fields[parent], dict)
