"""The interface through which `serve` saves, restores and releases the data that is held between chunks."""

from collections.abc import Iterable, Mapping
from typing import Protocol, TypeVar

from otelk8s.model.records import Origin

# Keys of `Stage.changes` with this prefix belong to the joiner. Any other is the assembler's, and names a source.
JOIN_KEY_PREFIX = "held:"

Released_co = TypeVar("Released_co", covariant=True)


class Stage(Protocol[Released_co]):
    """Anything in the pipeline that holds data until the rest of it arrives, such as an incomplete block.

    `now` is in seconds on the hold clock, which runs only while input is accepted. That way an outage of the backend
    does not use up the time that held data may wait.
    """

    @property
    def holds(self) -> bool:
        """Whether anything is waiting, so that `expire` is worth calling."""

    def expire(self, now: float) -> Released_co:
        """Release what has waited long enough. With `math.inf`, release everything."""

    def changes(self) -> dict[str, bytes | None]:
        """The held items that changed since the last call, by key. None means that an item is gone."""

    def restore(self, saved: Mapping[str, bytes], now: float) -> int:
        """Take up items that `changes` gave, and start their waits again. Returns how many could not be read."""

    def held_origins(self) -> Iterable[Origin | None]:
        """The origin of each line that is held. Kafka's offset is never committed past one of these."""
