"""Reads whole files and pipes: looks ahead for the year, and turns a newest-first export around."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain

from otelk8s.files.decoding import Unreadable, decode
from otelk8s.files.documents import IDLE, read_lines
from otelk8s.klog.clock import first_block_date
from otelk8s.model.records import PrintedDate, Run
from otelk8s.model.sources import Source
from otelk8s.wrappings import envelopes, prefixes
from otelk8s.wrappings.order import is_newest_first

IDLE_SECONDS = 0.25  # how long a reader waits before it reports idle input
_BATCH_LINES = 1000
_BATCH_LENGTH = 1024 * 1024
_LOOK_AHEAD_LENGTH = 8 * 1024 * 1024

Batches = Iterator[list[str] | None]


def read_runs(chunks: Iterable[bytes], source: Source, longest_line: int) -> Iterator[Run]:
    """A file's lines, in their order. An empty run means that a pipe is idle."""
    batches = _even_batches(read_lines(decode(chunks), longest_line))
    ahead, date_hint, failure = _look_ahead(batches)
    batches = chain(ahead, batches)
    if ahead and is_newest_first(map(_stamped, ahead[0] or ())):
        batches = _reversed(batches)
    for batch in batches:
        lines = batch or []
        yield Run(source, lines, [0] * len(lines), [None] * len(lines), date_hint)
    if failure:
        raise failure


def _look_ahead(batches: Batches) -> tuple[list[list[str] | None], PrintedDate | None, Unreadable | None]:
    ahead: list[list[str] | None] = []
    length = 0
    try:
        for lines in batches:
            ahead += [lines] if lines or ahead else []
            text = "".join(lines or ())
            length += len(text)
            if (date := first_block_date(text)) or length > _LOOK_AHEAD_LENGTH or (lines is IDLE and ahead):
                return ahead, date, None
    except Unreadable as failure:
        return ahead, None, failure
    return ahead, None, None


def _even_batches(lists: Batches) -> Batches:
    batch: list[str] = []
    length = 0
    try:
        for lines in lists:
            if lines is None:
                yield from [batch, IDLE] if batch else [IDLE]
                batch, length = [], 0
                continue
            for line in lines:
                batch.append(line)
                length += len(line)
                if len(batch) >= _BATCH_LINES or length >= _BATCH_LENGTH:
                    yield batch
                    batch, length = [], 0
    except Unreadable:
        yield batch
        raise
    if batch:
        yield batch


def _stamped(line: str) -> tuple[int, str]:
    value = envelopes.read_json(line) if line.startswith(("{", "[")) else None
    event = next(envelopes.events_of(value, {}), None)
    if isinstance(event, dict):
        opened = envelopes.open_envelope(line, event, Source(), 0, set())
        return 0 if opened.final else opened.stamp, opened.text
    return prefixes.instant_in(prefixes.unknown_prefix(line)), line


def _reversed(batches: Batches) -> Batches:
    """Through a temporary file, so that memory does not grow with the input."""
    with tempfile.TemporaryFile() as spool:
        positions, failure = [], None
        try:
            for lines in filter(None, batches):
                positions.append(spool.tell())
                pickle.dump(lines[::-1], spool)
        except Unreadable as error:
            failure = error
        for position in reversed(positions):
            spool.seek(position)
            yield pickle.load(spool)  # written just above
        if failure:
            raise failure
