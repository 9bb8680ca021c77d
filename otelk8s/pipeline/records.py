"""The stages that need only one record: evidence, redaction, typed values, and a block's analysis.

An error in any of them costs only that record, which goes on as a redacted plain log.
"""

from otelk8s.analysis.cause import find_cause
from otelk8s.analysis.ends import correct_ends
from otelk8s.enrich.cut_bodies import CutBodies
from otelk8s.enrich.normalizer import normalize
from otelk8s.enrich.redaction import HIDDEN, Redactor
from otelk8s.evidence.facts import FactReader
from otelk8s.evidence.failures import recognise
from otelk8s.model.facts import Timeout
from otelk8s.model.output import Output
from otelk8s.model.records import Origin, Record
from otelk8s.model.timestamps import MILLISECOND
from otelk8s.otel.ids import assign_ids
from otelk8s.pipeline.options import PipelineOptions


class RecordStages:
    def __init__(self, options: PipelineOptions, secret: bytes) -> None:
        settings = options.settings
        self.redactor = Redactor(settings.redact) if settings.redact else None
        hides_bodies = self.redactor and self.redactor.hides_bodies
        self._cut_bodies = CutBodies(settings.limits.line_length) if hides_bodies else None
        self._options = options
        self._settings = settings
        self.use_secret(secret)

    def use_secret(self, secret: bytes) -> None:
        self.facts = FactReader(self._settings.join.slow_ms * MILLISECOND, secret)

    def analyse(self, record: Record, output: Output) -> Record:
        """The record, changed in place, or the plain log that stands for it."""
        stage = "evidence"
        try:
            if not (record.block or record.event_name):
                record.fact = self.facts.of_record(record)
            if self.redactor:  # after the evidence is read, since the join matches on names that this hides
                stage = "redaction"
                if self._cut_bodies:
                    self._cut_bodies.hide_rest(record)
                self.redactor.record(record)
            if not self._options.skip_info:
                stage = "normalizing"
                normalize(record, self._options.trace_id_of)
            stage = "analysis"
            if record.block:
                self._analyse_block(record)
            elif not record.event_name:
                recognise(record)
            if self._options.time_shift_ms:
                _shift(record, self._options.time_shift)
        except Exception as error:
            output.contained.append((stage, error))
            return self.plain(record)
        return record

    def _analyse_block(self, record: Record) -> None:
        assert record.block
        correct_ends(record.block.root)
        find_cause(record.block)
        assign_ids(record.block, from_audit_id=self._settings.trace_id_from_audit_id, salt=self._options.salt)
        if self._settings.shorten_block_logs:
            record.message, record.text = record.message.partition("\n")[0], record.text.partition("\n")[0]

    def plain(self, record: Record) -> Record:
        """Only a record's text, redacted. If even that fails, the text is withheld."""
        text = record.text.encode(errors="replace").decode()
        plain = Record(record.source, max(record.time, 0), "", "", text, text, record.origin, joined=record.joined)
        if self.redactor:
            try:
                self.redactor.record(plain)
            except Exception:
                origin = Origin(offset=record.origin.offset) if record.origin else None
                return Record(record.source, plain.time, "", "", HIDDEN, HIDDEN, origin)
        return plain


def _shift(record: Record, shift: int) -> None:
    def shifted(instant: int) -> int:
        return max(0, instant + shift)

    record.time = record.time and shifted(record.time)
    if isinstance(record.fact, Timeout):
        record.fact.time = shifted(record.fact.time)
    elif record.fact:
        record.fact.start, record.fact.end = shifted(record.fact.start), shifted(record.fact.end)
    for trace in record.block.root.walk() if record.block else ():
        trace.start, trace.end = shifted(trace.start), shifted(trace.end)
        for step in trace.steps:
            step.time = shifted(step.time)
