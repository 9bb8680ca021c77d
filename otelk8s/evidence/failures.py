"""Matches records against the table of known failures."""

import re
from collections.abc import Iterable

from otelk8s.evidence import WANTED_INFO
from otelk8s.evidence.failure import Failure
from otelk8s.evidence.lifecycle import lifecycle_event, may_be_control_plane, message_of
from otelk8s.evidence.table import FAILURES, HARMLESS, HARMLESS_AT_START, processes
from otelk8s.model.limits import MIB
from otelk8s.model.memo import Memo
from otelk8s.model.records import Record
from otelk8s.model.sources import Source
from otelk8s.model.timestamps import parse_go_duration


class _Rows:
    """Some rows of the table.

    A program that fails says the same again and again, with other numbers in it. So the rows that may match are
    found with the digits left out of both sides, and remembered. Only those are then matched against the record.
    """

    def __init__(self, rows: Iterable[Failure]) -> None:
        self._cues = {row: {_without_digits(cue) for cue in row.cues} for row in rows}
        self._all_cues = set().union(*self._cues.values())
        self._rows = tuple(self._cues)
        self._candidates = Memo(self._find_candidates, max_bytes=MIB)

    def first_match(self, words: str, *, control_plane: bool) -> Failure | None:
        for position in self._candidates[_without_digits(words)]:
            row = self._rows[position]
            if (control_plane or not row.control_plane_only) and row.matches(words):
                return row
        return None

    def _find_candidates(self, words: str) -> list[int]:
        present = set(filter(words.__contains__, self._all_cues))
        cues_by_row = enumerate(self._cues.values()) if present else ()
        return [position for position, cues in cues_by_row if not present.isdisjoint(cues)]


def _without_digits(text: str) -> str:
    return text.encode("ascii", "replace").translate(None, b"0123456789").decode()


_BY_EVENT = {failure.event: failure for failure in FAILURES}
_WITH_SEVERITY = _Rows(failure for failure in FAILURES if failure.as_plain_text != "only")
_AS_PLAIN_TEXT = _Rows(failure for failure in FAILURES if failure.as_plain_text != "never")
_FATAL = _Rows(failure for failure in FAILURES if failure.cause == "restart")

_LONGEST_READ = 2000
_ERROR_KEYS = ("err", "error", "panic", "output")
# Pairs that the table reads too, and how much of each. The start of etcd's `request` tells a write from a read.
_NAMING_KEYS = {"path": 300, "URI": 300, "lock": 300, "alarm": 20, "request": 8}
_DURATION_KEYS = ("took", "time spent", "exceeded-duration", "duration")
# etcd up to 3.4, and kine: took too long (520.7ms) to execute, sync duration of 1.2s, (total time: 1.6s)
_DURATION_IN_TEXT = re.compile(r"(?:too long \(|sync duration of |timeout for |total time: )(?P<duration>[\w.]{2,30})")
# Go's runtime and cobra write their last words with no header, so these end up in the record before them.
_LAST_WORDS = re.compile(r"\n(?P<line>(?:panic|fatal error|Error|error): [^\n]{1,2000})")


def recognise(record: Record) -> None:
    """If the record is known evidence, set its event name, and add what it names to its attributes."""
    if record.block or record.event_name or (record.severity in ("I", "D") and not _may_matter(record)):
        return
    if failure := _failure_in(record):
        record.event_name = failure.event
        if failure.names and (names := failure.named_in(_words_of(record))):
            record.attributes = names | (record.attributes or {})
    elif record.severity == "I" and (event := lifecycle_event(record)) and may_be_control_plane(record.source):
        record.event_name = event


def failure_of(record: Record) -> Failure | None:
    """The row that `recognise` found."""
    return _BY_EVENT.get(record.event_name)


def failure_in_error(error: str) -> Failure | None:
    """The row that explains the error with which a request was answered."""
    return _WITH_SEVERITY.first_match(error[:_LONGEST_READ], control_plane=True)


def names_in(record: Record, failure: Failure) -> dict[str, str]:
    return failure.named_in(_words_of(record))


def is_harmless(statement: str, *, starting: bool) -> bool:
    return any(map(statement.__contains__, HARMLESS + HARMLESS_AT_START if starting else HARMLESS))


def statement_of(record: Record) -> str:
    """What a record says, in the log's own words: its message and its error, without a header or a stack."""
    if last_words := _last_words(record):
        return last_words
    attributes = record.attributes or {}
    message = message_of(record)[:_LONGEST_READ].partition("\ngoroutine ")[0]
    if not attributes:
        return message
    errors = [str(attributes[key])[:_LONGEST_READ] for key in _ERROR_KEYS if attributes.get(key)]
    if message == "Post-timeout activity":  # it has no error, and only these say what timed out
        errors = [f"{attributes.get('method')} {str(attributes.get('path'))[:300]}"]
    if errors and message == "Unhandled Error":
        return ": ".join(errors)
    return ": ".join([message, *errors])


def essentials_of(record: Record, source: Source) -> Record:
    """A small copy that says the same to a report."""
    attributes = record.attributes or {}
    kept = {key: str(attributes[key])[:300] for key in (*_NAMING_KEYS, *_DURATION_KEYS) if key in attributes}
    statement = statement_of(record)[: 2 * _LONGEST_READ]
    copy = Record(source, record.time, record.severity, record.site, statement, "", attributes=kept)
    copy.event_name = record.event_name
    return copy


def duration_in(record: Record) -> int:
    """How long the slow thing took, in a warning of etcd's or kine's, or 0."""
    attributes = record.attributes or {}
    stated = next((str(attributes[key]) for key in _DURATION_KEYS if key in attributes), "")
    if not stated and (match := _DURATION_IN_TEXT.search(message_of(record)[-_LONGEST_READ:])):
        stated = match["duration"]
    return max(0, parse_go_duration(stated) or 0)


def _last_words(record: Record) -> str:
    match = _LAST_WORDS.search(record.text) if "\n" in record.text and record.severity != "F" else None
    return match["line"] if match else ""


def _words_of(record: Record) -> str:
    """What the table's cues are sought in. It begins with a newline, so that a cue can ask for a line's start."""
    attributes = record.attributes or {}
    pairs = [f" {key}={str(attributes[key])[:size]}" for key, size in _NAMING_KEYS.items() if key in attributes]
    return "".join(["\n", statement_of(record), *pairs])


def _may_matter(info: Record) -> bool:
    """Further lines may hold last words or failed health checks. A message of raft's begins with a member's id."""
    is_raft = info.attributes is not None and (info.attributes.get("logger") == "raft" or info.text.startswith("raft"))
    return is_raft or "\n" in info.text or message_of(info).startswith(WANTED_INFO)


def _failure_in(record: Record) -> Failure | None:
    if record.severity == "F":
        rows = _FATAL
    elif not record.severity or _last_words(record):
        rows = _AS_PLAIN_TEXT
    elif record.severity == "D" or (record.severity == "I" and _is_a_dump(record)):
        return None
    else:
        rows = _WITH_SEVERITY
    control_plane = may_be_control_plane(record.source)
    failure = rows.first_match(_words_of(record), control_plane=control_plane)
    if failure is None and record.severity == "F" and control_plane:
        return processes.FATAL
    return failure


def _is_a_dump(info: Record) -> bool:
    """An INFO record of many lines that prints an object or a stack, in which any words can stand."""
    return "\n" in info.text and "\n[-]" not in info.message and not message_of(info).startswith(WANTED_INFO)
