"""Audit events as records. There is one for every request, so only those that are traced or wanted as logs are made."""

import msgspec

from otelk8s.enrich.resources import Enricher
from otelk8s.evidence.audit import AuditEvent
from otelk8s.evidence.audit_forms import read_audit_event
from otelk8s.klog.lines import Tally
from otelk8s.model.facts import AUDIT_EVENT
from otelk8s.model.output import Output
from otelk8s.model.records import Record, Run
from otelk8s.pipeline.options import PipelineOptions
from otelk8s.pipeline.records import RecordStages


class AuditStage:
    def __init__(self, options: PipelineOptions, stages: RecordStages, enricher: Enricher, tally: Tally) -> None:
        self._options = options
        self._stages = stages
        self._enricher = enricher
        self._tally = tally

    def of_run(self, run: Run, output: Output) -> list[Record] | None:
        """None unless every line is an event. An event is one whole line, so such a run needs no assembler."""
        longest = self._options.settings.limits.line_length
        events = []
        for text in run.texts:
            if len(text) > longest or not (event := read_audit_event(text)):
                return None
            events.append(event)
        return self._records(run, events, output) if events else None

    def among(self, records: list[Record], output: Output) -> list[Record]:
        """An assembler's records, with any events among them read as such: those that came under a wrapping."""
        found = []
        for record in records:
            if record.text.startswith("{") and not record.event_name and (event := read_audit_event(record.text)):
                found += self._records(Run(record.source, [record.text], [0], [record.origin]), [event], output)
            else:
                found.append(record)
        return found

    def _records(self, run: Run, events: list[AuditEvent], output: Output) -> list[Record]:
        ends = []
        records = []
        logs_all = self._options.settings.logs.audit_events == "all"
        for text, origin, event in zip(run.texts, run.origins, events, strict=True):
            try:
                fact = None
                if event.ends_a_request:
                    ends.append(event.time)
                    fact = self._stages.facts.of_audit_event(event)
                if fact or (logs_all and not self._options.skip_info):
                    text = text.rstrip("\r\n")
                    record = Record(run.source, event.time, "", "", text, text, origin, fact=fact)
                    records.append(self._described(record, event))
                else:
                    self._tally.skipped += 1
            except Exception as error:
                output.contained.append(("evidence", error))
                records.append(self._stages.plain(Record(run.source, 0, "", "", text, text, origin)))
        self._tally.marked += len(events)
        if not (logs_all or self._options.skip_info):
            output.dropped_logs["audit_events"] += len(events) - len(records)
        if self._options.settings.join.enabled:
            output.audited.setdefault(self._enricher.enrich(run.source), []).extend(ends)
        return records

    def _described(self, record: Record, event: AuditEvent) -> Record:
        record.event_name = AUDIT_EVENT
        if not self._options.skip_info:
            fields = msgspec.json.decode(record.text)
            record.attributes = {key: value for key, value in fields.items() if value is not None}
            record.attributes["audit-id"] = event.audit_id
        return record
