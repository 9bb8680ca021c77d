"""A trace's fields: `key:value` joined by commas, with no escaping."""

import re
from collections import Counter

from otelk8s.klog.shapes import Shapes

_KEY = re.compile(r",([A-Za-z_][\w.-]{0,63}):", re.ASCII)
_KNOWN_KEYS = frozenset(
    """accept api-group api-version audit-id client configuration continue count encoder err error firstWrite group
    key len limit mediaType method name namespace operation protocol resource resourceVersion resourceVersionMatch
    scope size subresource type UID url user-agent verb webhook writer""".split()
)
# A client or an error writes these, so a comma and a colon in them need not start a field.
_FREE_TEXT_KEYS = frozenset({"accept", "audit-id", "err", "error", "key", "url", "user-agent"})

_VALUE = r"([^,]*+)"
_VALUE_WITH_COMMAS = r"([^,]*+(?:,(?![A-Za-z_][A-Za-z0-9_.-]{0,63}:)[^,]*+)*+)"
_SHAPES = Shapes()


def read_fields(text: str) -> dict[str, str]:
    if not text:
        return {}
    parts = _KEY.split("," + text)
    keys, values = parts[1::2], parts[2::2]
    if parts[0]:
        key, _, value = parts[0][1:].partition(":")
        keys.insert(0, key)
        values.insert(0, value)
    fields = dict(zip(keys, values, strict=True))
    if len(fields) == len(keys) and _KNOWN_KEYS.issuperset(fields):
        return fields
    return _fold_false_keys(keys, values)


def read_fields_like_last(name: str, text: str) -> dict[str, str]:
    """As `read_fields`, past an opening space. Faster where the last trace or step of this name had the same keys."""
    if (shape := _SHAPES.last.get(name)) and (match := shape[0](text)):
        fields = {}
        for key, group in shape[1]:
            fields[key] = match[group]
        return fields
    fields = read_fields(text[1:])
    if _KNOWN_KEYS.issuperset(fields):
        pairs = (f"{key}:{_VALUE_WITH_COMMAS if ',' in value else _VALUE}" for key, value in fields.items())
        _SHAPES.learn(name, " " + ",".join(pairs), fields)
    return fields


def _fold_false_keys(keys: list[str], values: list[str]) -> dict[str, str]:
    to_come = Counter(keys)
    fields: dict[str, list[str]] = {}
    last, open_braces = "", 0
    for key, value in zip(keys, values, strict=True):
        to_come[key] -= 1
        in_text = last in _FREE_TEXT_KEYS or open_braces > 0
        if key in fields or (in_text and (key not in _KNOWN_KEYS or to_come[key])):
            fields[last].append(f",{key}:{value}")
        else:
            fields[key] = [value]
            last, open_braces = key, 0
        open_braces += value.count("{") - value.count("}")
    return {key: "".join(parts) for key, parts in fields.items()}
