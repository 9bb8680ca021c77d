"""A trace's fields: `key:value` joined by commas, with no escaping."""

import re
from collections import Counter

KEY = "[A-Za-z_][A-Za-z0-9_.-]{0,63}"
NEXT_KEY = re.compile(f",({KEY}):")
KNOWN_KEYS = frozenset(
    """accept api-group api-version audit-id client configuration continue count encoder err error firstWrite group
    key len limit mediaType method name namespace operation protocol resource resource-version resourceVersion
    resourceVersionMatch scope size subresource type UID url user-agent verb webhook writer""".split()
)
# A client or an error writes these, so a comma and a colon in them need not start a field.
_FREE_TEXT_KEYS = frozenset({"accept", "audit-id", "err", "error", "key", "url", "user-agent"})


def read_fields(text: str) -> dict[str, str]:
    if not text:
        return {}
    parts = NEXT_KEY.split("," + text)
    keys, values = parts[1::2], parts[2::2]
    if parts[0]:
        key, _, value = parts[0][1:].partition(":")
        keys.insert(0, key)
        values.insert(0, value)
    fields = dict(zip(keys, values, strict=True))
    if len(fields) == len(keys) and KNOWN_KEYS.issuperset(fields):
        return fields
    return _fold_false_keys(keys, values)


def _fold_false_keys(keys: list[str], values: list[str]) -> dict[str, str]:
    to_come = Counter(keys)
    fields: dict[str, list[str]] = {}
    last, open_braces = "", 0
    for key, value in zip(keys, values, strict=True):
        to_come[key] -= 1
        in_text = last in _FREE_TEXT_KEYS or open_braces > 0
        if key in fields or (in_text and (key not in KNOWN_KEYS or to_come[key])):
            fields[last].append(f",{key}:{value}")
        else:
            fields[key] = [value]
            last, open_braces = key, 0
        open_braces += value.count("{") - value.count("}")
    return {key: "".join(parts) for key, parts in fields.items()}
