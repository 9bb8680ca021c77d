"""Hides the rest of an audit event's body where its line was cut into several records.

Only the record in which the body begins has its key, so redaction alone would let the later ones through.
"""

from otelk8s.enrich.redaction import HIDDEN
from otelk8s.enrich.sensitive import OPEN_BODY
from otelk8s.model.records import Record
from otelk8s.model.sources import Source


class CutBodies:
    """Must see each record before it is redacted."""

    def __init__(self, line_length: int) -> None:
        self._shortest_cut = line_length // 2  # a line is also cut where a container runtime's parts pass the limit
        self._inside_a_body: set[Source] = set()

    def hide_rest(self, record: Record) -> None:
        was_cut = len(record.text) >= self._shortest_cut
        continues = record.source in self._inside_a_body and not record.event_name
        if was_cut and (continues or OPEN_BODY.pattern.search(record.text)):
            self._inside_a_body.add(record.source)
        else:
            self._inside_a_body.discard(record.source)
        if continues and not record.site:
            record.text = record.message = HIDDEN
            record.attributes = None
