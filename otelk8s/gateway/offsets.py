"""Where a Kafka partition can be read again from, without cutting a record or block in two."""

from collections.abc import Iterable

from otelk8s.model.output import Output
from otelk8s.model.records import Origin


def _offsets(origins: Iterable[Origin | None]) -> list[int]:
    return [origin.offset for origin in origins if origin]


class SafeOffset:
    """The offset that may be committed for one partition."""

    def __init__(self) -> None:
        self.next = 0  # after the last message read
        self._spans: list[tuple[int, int]] = []  # the first and last offset of all that was made of several messages

    def made(self, outputs: Iterable[Output]) -> None:
        """Note the records and joined requests that went out, since reading again from inside one would split it."""
        for output in outputs:
            for origins in (*(record.joined for record in output.in_order), *output.joined_origins):
                if (offsets := _offsets(origins)) and min(offsets) < max(offsets):
                    self._spans.append((min(offsets), max(offsets)))

    def before(self, held: Iterable[Origin | None]) -> int:
        """At or before every held line, and inside no record or request that has gone out."""
        safe = min([self.next, *_offsets(held)])
        self._spans.sort(reverse=True)
        for first, last in self._spans:
            if first < safe <= last:
                safe = first
        self._spans = [span for span in self._spans if span[1] >= safe]
        return safe
