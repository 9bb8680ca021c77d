"""Reads whole files and pipes: looks ahead for the year, and turns a newest-first export around."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from otelk8s.klog import envelopes, prefixes
from otelk8s.klog.assembler import Assembler
from otelk8s.klog.clock import first_block_date
from otelk8s.klog.documents import IDLE, read_lines
from otelk8s.klog.order import is_newest_first
from otelk8s.klog.text import Unreadable, decode
from otelk8s.model.records import Record, Run
from otelk8s.model.sources import Source

IDLE_SECONDS = 0.25  # how long a reader waits before it reports idle input
_BATCH_LINES = 1000
_BATCH_LENGTH = 1024 * 1024
_LOOK_AHEAD_LENGTH = 8 * 1024 * 1024

Batches = Iterator[list[str] | None]


class FileReader:
    """Time passes by the batch, so that equal input gives equal output however fast it comes."""

    def __init__(self, assembler: Assembler, longest_line: int, wall: Callable[[], int]) -> None:
        self._assembler = assembler
        self._longest_line = longest_line
        self._wall = wall
        self._now = 0.0

    def read(self, chunks: Iterable[bytes], source: Source) -> Iterator[list[Record]]:
        batches = _even_batches(read_lines(decode(chunks), self._longest_line))
        ahead, failure = self._look_ahead(batches)
        batches = chain(ahead, batches)
        if ahead and is_newest_first(map(_stamped, ahead[0] or ())):
            batches = _reversed(batches)
        for lines in batches:
            self._now += IDLE_SECONDS if lines is IDLE else 1
            run = Run(source, lines or [], [0] * len(lines or ()), [None] * len(lines or ()))
            records = self._assembler.feed(run, self._now, self._wall()) + self._assembler.expire(self._now)
            self._assembler.changes()
            _place_untimed(records)
            yield records + self._assembler.shed()
        if failure:
            raise failure

    def _look_ahead(self, batches: Batches) -> tuple[list[list[str] | None], Unreadable | None]:
        ahead: list[list[str] | None] = []
        length = 0
        self._assembler.look_ahead = None
        try:
            for lines in batches:
                ahead += [lines] if lines or ahead else []
                text = "".join(lines or ())
                length += len(text)
                self._assembler.look_ahead = first_block_date(text)
                if self._assembler.look_ahead or length > _LOOK_AHEAD_LENGTH or (lines is IDLE and ahead):
                    break
        except Unreadable as failure:
            return ahead, failure
        return ahead, None


def _place_untimed(records: list[Record]) -> None:
    """A line whose source shows no time, such as a prompt, takes a neighbour's."""
    near = next((record.time for record in records if record.time), 0)
    for record in records:
        near = record.time = record.time or near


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
