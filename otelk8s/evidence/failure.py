"""One row of the table of known failures."""

import re
from typing import Literal

import msgspec

# How much a row's records prove.
#   outage   Something is broken. It is an incident, and leads the verdict.
#   fault    Something failed or was slow. It is an incident.
#   hint     A healthy system logs a few. It explains an incident of its cause, and many are an incident.
#   symptom  Any fault can give it. It joins whichever incident it overlaps, and many alone are an incident.
Weight = Literal["outage", "fault", "hint", "symptom"]


class Failure(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    """How to know one failure in a log, what it means, and what to check."""

    event: str  # the event name of its records
    cause: str  # a key of `CAUSES`
    reason: str = ""
    weight: Weight = "fault"
    title: str = ""  # empty where the cause's own wording says it
    next_check: str = ""  # the same
    sample: str = ""  # a message that matches, which a test checks

    # A record matches if it holds one of `cues`, one of `also` where there are any, and none of `unless`. These are
    # plain texts, so matching takes time in proportion to the record's length. "\n" stands for the start of a line.
    cues: tuple[str, ...] = ()
    also: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    names: re.Pattern[str] | None = None  # each named group becomes an attribute of the record

    fewest: int = 1  # so many records make an incident with no other evidence
    info_openings: tuple[str, ...] = ()  # where it is logged as INFO, as all warnings are in klog's JSON format
    as_plain_text: Literal["never", "also", "only"] = "never"  # whether it is written with no header or severity
    control_plane_only: bool = False  # any Go program can log these words, and then they mean something else
    slows_requests: bool = True  # if not, its incidents stay apart from the slow requests of its cause
    usual_at_start: bool = False  # a healthy start logs it until what it waits for is up

    def matches(self, words: str) -> bool:
        return (
            _holds(words, self.cues) and (not self.also or _holds(words, self.also)) and not _holds(words, self.unless)
        )

    def named_in(self, words: str) -> dict[str, str]:
        """What the record names, such as the webhook, by the attribute's key."""
        match = self.names.search(words) if self.names else None
        return {key: value for key, value in match.groupdict().items() if value} if match else {}


def _holds(words: str, texts: tuple[str, ...]) -> bool:
    return any(map(words.__contains__, texts))
