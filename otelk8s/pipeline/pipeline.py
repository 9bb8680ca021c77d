"""Runs of lines in, finished records and encoded batches out. It does no I/O, and is given the time."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import groupby
from operator import attrgetter

import msgspec

from otelk8s.analysis.cause import find_cause
from otelk8s.analysis.ends import correct_ends
from otelk8s.enrich.redaction import Redactor
from otelk8s.enrich.resources import Enricher
from otelk8s.inline import inline_batches
from otelk8s.klog.assembler import Assembler
from otelk8s.klog.clock import Calendar
from otelk8s.klog.options import ReadOptions
from otelk8s.model.batches import Batch
from otelk8s.model.output import Output
from otelk8s.model.records import Origin, Record, Run
from otelk8s.model.settings import Settings
from otelk8s.model.sources import Source
from otelk8s.model.spans import Span
from otelk8s.model.timestamps import MILLISECOND
from otelk8s.otel.batches import log_batches, trace_batches
from otelk8s.otel.block_spans import block_spans
from otelk8s.otel.ids import assign_ids
from otelk8s.wrappings.unwrap import Unwrapper

_IDLE_SECONDS = 0.25


class PipelineOptions(msgspec.Struct, frozen=True):
    settings: Settings
    calendar: Calendar
    from_files: bool  # each run of a source follows the one before; a shipper's chunks come in any order
    skip_info: bool = False  # no logs are wanted, so INFO records that tell nothing may be counted and not made
    time_shift_ms: int | None = None


class Pipeline:
    """The stages in a row. It is itself a `Stage`, which holds whatever its parts hold."""

    def __init__(self, options: PipelineOptions, enricher: Enricher) -> None:
        self._settings = settings = options.settings
        self._time_shift_ms = options.time_shift_ms
        self._enricher = enricher
        self._redactor = Redactor(settings.redact) if settings.redact else None
        self._assembler = Assembler(
            ReadOptions(
                options.calendar, settings.limits, settings.hold_seconds, options.from_files, options.skip_info
            ),
            Unwrapper,
        )
        self._file_clock = 0.0
        self.tally = self._assembler.tally

    def feed(self, runs: Sequence[Run], now: float, wall: int, *, expire: bool = False) -> Output:
        """Read shipped runs. `wall` is the present instant. With `expire`, what is due is in the output too."""
        records: list[Record] = []
        passed_by = []
        for run in runs:
            # A source that names no container may still name one inside its lines.
            if run.source.container and not self._includes(run.source):
                passed_by.append(run)
            else:
                records += self._assembler.feed(run, now, wall)
        if expire:
            records += self._assembler.expire(now)
        output = self.finish(records)
        output.passed_by = passed_by
        output.excluded += sum(len(run.texts) for run in passed_by)
        return output

    def feed_unparsed(self, runs: Sequence[Run]) -> Output:
        """Each line as a plain log."""
        return self.finish(
            [
                Record(run.source, run.stamps[index], "", "", text, text, run.origins[index])
                for run in runs
                for index, text in enumerate(run.texts)
            ]
        )

    def feed_file(self, run: Run, wall: int) -> Output:
        """Read a file's next run. Time passes by the run, so equal input gives equal output however fast it comes."""
        self._file_clock += 1 if run.texts else _IDLE_SECONDS
        records = self._assembler.feed(run, self._file_clock, wall) + self._assembler.expire(self._file_clock)
        _give_untimed_a_neighbours_time(records)
        return self.finish(records)

    def close(self) -> Iterator[Output]:
        """All that is still held, at the end of the files."""
        yield self.expire(math.inf)

    @property
    def holds(self) -> bool:
        return self._assembler.holds

    def expire(self, now: float) -> Output:
        return self.finish(self._assembler.expire(now))

    def changes(self) -> dict[str, bytes | None]:
        return self._assembler.changes()

    def restore(self, saved: Mapping[str, bytes], now: float) -> int:
        return self._assembler.restore(saved, now)

    def held_origins(self) -> Iterable[Origin | None]:
        return self._assembler.held_origins()

    def finish(self, records: list[Record]) -> Output:
        """Take the assembler's records through the other stages, in place."""
        included = [each for each in records if self._includes(each.source)] if self._settings.include else records
        if self._redactor:
            for record in records:
                self._redactor.record(record)
        self._analyse([record for record in included if record.block])
        if self._time_shift_ms:
            for record in included:
                _shift(record, self._time_shift_ms * MILLISECOND)
        output = self.collect(included)
        output.in_order, output.excluded = records, len(records) - len(included)
        return output

    def _includes(self, source: Source) -> bool:
        name = f"{source.namespace}/{source.container or source.service}"
        return not self._settings.include or any(fnmatchcase(name, pattern) for pattern in self._settings.include)

    def _analyse(self, records: list[Record]) -> None:
        """Give blocks their real ends, cause and ids."""
        blocks = [record.block for record in records if record.block]
        for block in blocks:
            correct_ends(block.root)
            find_cause(block)
        salt = "" if self._time_shift_ms is None else f"|{self._time_shift_ms}"
        assign_ids(blocks, from_audit_id=self._settings.trace_id_from_audit_id, salt=salt)
        if self._settings.shorten_block_logs:
            for record in records:
                record.message, record.text = record.message.partition("\n")[0], record.text.partition("\n")[0]

    def collect(self, records: list[Record]) -> Output:
        """Sort finished records by their source."""
        output = Output(in_order=records)
        for source, group in groupby(records, attrgetter("source")):
            output.records.setdefault(self._enricher.enrich(source), []).extend(group)
        return output

    def spans(self, output: Output) -> Iterator[Span]:
        steps_as_spans = self._settings.steps == "spans"
        for source, records in output.records.items():
            for block in (record.block for record in records if record.block):
                yield from block_spans(block, source, steps_as_spans=steps_as_spans, time_shift_ms=self._time_shift_ms)

    def encode(self, output: Output, signals: Collection[str], observed: int = 0) -> list[Batch]:
        batches: list[Batch] = []
        if "traces" in signals:
            batches += trace_batches(self.spans(output))
        if "logs" in signals:
            batches += log_batches(output.records, observed)
        if "forward" in signals:
            batches += inline_batches(output, self._settings.receivers.line_keys, redacted=bool(self._redactor))
        return batches


def _give_untimed_a_neighbours_time(records: list[Record]) -> None:
    """A line whose source shows no time, such as a shell's prompt, would otherwise be dated 1970."""
    near = next((record.time for record in records if record.time), 0)
    for record in records:
        near = record.time = record.time or near


def _shift(record: Record, shift: int) -> None:
    record.time = record.time and max(0, record.time + shift)
    for trace in record.block.root.walk() if record.block else ():
        trace.start, trace.end = max(0, trace.start + shift), max(0, trace.end + shift)
        for step in trace.steps:
            step.time = max(0, step.time + shift)
