"""A file's bytes as runs of lines. It looks ahead for the year, and turns a newest-first export around."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TypeVar

from otelk8s.files.decoding import Unreadable, decode
from otelk8s.files.documents import json_lines, opens_json
from otelk8s.files.lines import WINDOW, Batches, Buffer, plain_lines
from otelk8s.files.tables import csv_delimiter, csv_lines
from otelk8s.klog.clock import first_block_date
from otelk8s.klog.grammar import MARK
from otelk8s.klog.prefixes import instant_in, unknown_prefix
from otelk8s.model.records import PrintedDate, Run
from otelk8s.model.sources import Source
from otelk8s.wrappings import envelopes
from otelk8s.wrappings.order import is_newest_first

Item = TypeVar("Item")

_PREAMBLE_LINES = 20  # a prompt or a title may stand above a document
_RUN_LINES = 1000
_LOOK_AHEAD_LENGTH = 8 * WINDOW


def read_runs(chunks: Iterable[bytes], source: Source, longest_line: int) -> Iterator[Run]:
    """An empty run means that a pipe is idle. Raises Unreadable for damaged input, after all that came before it."""
    failures: list[Unreadable] = []
    buffer = Buffer(_until_failure(decode(chunks), failures))
    batches = _even_batches(_until_failure(_read_lines(buffer, longest_line), failures))
    ahead, date_hint = _look_ahead(batches)
    batches = chain(ahead, batches)
    if ahead and is_newest_first(map(_stamped, ahead[0])):
        batches = _reversed(batches)
    for lines in batches:
        yield Run(source, lines, [0] * len(lines), [None] * len(lines), date_hint)
    if failures:
        raise failures[0]


def _until_failure(items: Iterator[Item], failures: list[Unreadable]) -> Iterator[Item]:
    """End quietly at a failure, so that the later steps give up the lines that they hold."""
    try:
        yield from items
    except Unreadable as failure:
        failures.append(failure)


def _read_lines(buffer: Buffer, longest: int) -> Batches:
    """The records of any documents that the text starts with, and then its plain lines."""
    lines_above = 0
    while lines_above < _PREAMBLE_LINES:
        line = buffer.next_line()
        if opens_json(line) and (yield from json_lines(buffer)):
            continue
        if delimiter := csv_delimiter(line):
            yield from csv_lines(buffer, delimiter, longest)
            return
        if not line.endswith("\n") or MARK.search(line) or "\r" in line[:-2]:
            break
        buffer.position += len(line)
        lines_above += 1
        yield [line.rstrip("\r\n")]
    yield from plain_lines(buffer, longest)


def _even_batches(batches: Batches) -> Batches:
    """Batches of one size, however the input was cut. An idle pipe ends a batch early."""
    batch: list[str] = []
    length = 0
    for lines in batches:
        if not lines:
            yield from [batch, []] if batch else [[]]
            batch, length = [], 0
        for line in lines:
            batch.append(line)
            length += len(line)
            if len(batch) >= _RUN_LINES or length >= WINDOW:
                yield batch
                batch, length = [], 0
    if batch:
        yield batch


def _look_ahead(batches: Batches) -> tuple[list[list[str]], PrintedDate | None]:
    """Read up to the first block's date, which has the year that klog's headers lack. A pipe is not waited for."""
    ahead: list[list[str]] = []
    length = 0
    for lines in batches:
        if lines or ahead:
            ahead.append(lines)
            text = "".join(lines)
            length += len(text)
            if (date := first_block_date(text)) or length > _LOOK_AHEAD_LENGTH or not lines:
                return ahead, date
    return ahead, None


def _stamped(line: str) -> tuple[int, str]:
    """The time that a line's wrapping gives it, and the text inside."""
    value = envelopes.read_json(line) if line.startswith(("{", "[")) else None
    event = next(envelopes.events_of(value, {}), None)
    if isinstance(event, dict):
        opened = envelopes.open_envelope(line, event, Source(), 0, set())
        return 0 if opened.final else opened.stamp, opened.text
    return instant_in(unknown_prefix(line)), line


def _reversed(batches: Batches) -> Batches:
    """The last line first. The lines pass through a temporary file, so that memory does not grow with the input."""
    with tempfile.TemporaryFile() as spool:
        positions = []
        for lines in filter(None, batches):
            positions.append(spool.tell())
            pickle.dump(lines[::-1], spool)
        for position in reversed(positions):
            spool.seek(position)
            yield pickle.load(spool)  # written just above
