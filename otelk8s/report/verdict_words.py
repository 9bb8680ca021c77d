"""Small pieces of a verdict's sentences."""

from collections.abc import Sequence

from otelk8s.model.timestamps import rfc3339


def moment(instant: int) -> str:
    return f"{rfc3339(instant)[:19].replace('T', ' ')} UTC"


def listed(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def shortened(text: str, longest: int) -> str:
    """Cut from the middle, since a Go error ends with its reason."""
    if len(text) <= longest:
        return text
    return f"{text[: longest // 2 - 3]} ... {text[-(longest // 2 - 2) :]}"
