"""Things worth knowing. Each writes its counter and its log line together, so the two agree."""

import logging
import time
from collections import Counter

from otelk8s.model.limits import Refused
from otelk8s.model.text import printable

log = logging.getLogger("otelk8s")

_QUIET_SECONDS = 60.0


class Telemetry:
    """The process's counters and current problems, and the warnings that go with them."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[str, ...]] = Counter()  # a metric's name, then its label values
        self.problems: dict[str, str] = {}  # what is wrong now, for the status page
        self._said: dict[tuple[str, ...], float] = {}

    def total(self, name: str) -> int:
        return sum(count for key, count in self.counts.items() if key[0] == name)

    def warn(self, topic: tuple[str, ...], message: str, *, once: bool = False) -> None:
        """At most once a minute for each topic. Topics are bounded: a peer is only ever in the message."""
        now = time.monotonic()
        if topic not in self._said or not (once or now - self._said[topic] < _QUIET_SECONDS):
            self._said[topic] = now
            log.warning("%s", printable(message, 600))

    def refused(self, receiver: str, peer: str, refusal: Refused) -> None:
        self.counts["refused", receiver, refusal.reason] += 1
        self.warn(("refused", receiver, refusal.reason), f"{receiver}: refused input from {peer}: {refusal}")

    def pushed_back(self, receiver: str, peer: str, why: Exception) -> None:
        self.counts["refused", receiver, "busy"] += 1
        self.warn(("busy", receiver), f"{receiver}: asked {peer} to send again later: {why}")

    def ignored(self, reason: str, records: int) -> None:
        self.counts["records.ignored", reason] += records

    def looped(self, records: int) -> None:
        self.ignored("looped", records)
        self.warn(
            ("looped",), "dropped records that otelk8s itself had exported: its output is routed back to its input"
        )

    def sourceless(self) -> None:
        advice = (
            "OTLP records do not say which pod wrote them, so they are told apart by the sender's address alone. "
            "In Fluent Bit's opentelemetry output set `logs_body_key_attributes true`; in the Collector's filelog "
            "receiver set `include_file_path: true` and add the container operator"
        )
        self.warn(("sourceless",), advice, once=True)

    def limit_reached(self, limit: str) -> None:
        self.counts["limits.reached", limit] += 1
        self.warn(
            ("limit", limit), f"input reached limits.{limit}: what was held went out early, and no text was dropped"
        )

    def exported(self, exporter: str, signal: str, items: int) -> None:
        self.counts["exported", exporter, signal] += items
        if self.problems.pop(f"exporter {exporter}, {signal}", None):
            self.warn(("recovered", exporter, signal), f"exporter {exporter}: {signal} are going out again")

    def export_failed(self, exporter: str, signal: str, kind: str, detail: str) -> None:
        self.counts["export.failures", exporter, signal, kind] += 1
        self.problems[f"exporter {exporter}, {signal}"] = detail
        self.warn(
            ("export", exporter, kind), f"exporter {exporter}: {detail}; the data stays queued and is tried again"
        )

    def dropped(self, exporter: str, signal: str, reason: str, items: int, message: str = "") -> None:
        self.counts["dropped", exporter, signal, reason] += items
        if message:
            self.warn(("dropped", exporter, reason), f"exporter {exporter}: {message}", once=reason == "skipped")

    def store_trouble(self, kind: str, message: str) -> None:
        self.counts["store.troubles", kind] += 1
        self.warn(("store", kind), message)
