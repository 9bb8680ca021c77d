"""Chunks to committed batches. Nothing is counted or shown until it is stored."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

import msgspec

from otelk8s import config
from otelk8s.enrich.resources import Enricher
from otelk8s.exporters.forward_entries import Entry, entries_of, forward_batches
from otelk8s.gateway.outbox import Outbox
from otelk8s.gateway.watch import Watch
from otelk8s.klog.assembler import Assembler
from otelk8s.klog.lines import Tally
from otelk8s.model.events import Events
from otelk8s.model.limits import Busy
from otelk8s.model.memo import Memo
from otelk8s.model.records import Chunk, Record, Run
from otelk8s.model.settings import Settings
from otelk8s.model.sources import Source
from otelk8s.pipeline import Pipeline


class Processor:
    def __init__(
        self, settings: Settings, enricher: Enricher, outbox: Outbox, watch: Watch, *, saves_state: bool = True
    ) -> None:
        self._settings = settings
        self._outbox = outbox
        self._watch = watch
        self._events: Events = watch.events
        self._saves_state = saves_state
        self._sends_back = "forward" in outbox.wanted
        self._skips_info = not {"logs", "forward"} & outbox.wanted
        self._pipeline = Pipeline(enricher, config.shaping_of(settings))
        self._included = Memo(self._is_included)
        self._stale = False
        self.assembler = self._restored(0)

    def _restored(self, now: float) -> Assembler:
        assembler = Assembler(config.reading_of(self._settings, ordered=False, skip_info=self._skips_info))
        if self._saves_state and (unreadable := assembler.restore(self._outbox.store.saved_states(), now)):
            self._events.store_trouble(
                "damaged", f"the saved state of {unreadable} sources was damaged, and is left out"
            )
        return assembler

    def _is_included(self, source: Source) -> bool:
        name = f"{source.namespace}/{source.container or source.service}"
        return any(fnmatchcase(name, pattern) for pattern in self._settings.include)

    def take(self, chunks: Sequence[Chunk], now: float, *, expires: bool = False) -> list[Record]:
        """Raises Busy, and then all is as it was. With `expires`, what is due goes into the same commit."""
        self._catch_up(now)
        runs = [run for chunk in chunks for run in chunk.runs]
        passing: list[Run] = []
        if self._settings.include:  # a source that names no container may still name one inside its lines
            passing = [run for run in runs if run.source.container and not self._included[run.source]]
            runs = [run for run in runs if not run.source.container or self._included[run.source]]
        ids, wall = [chunk.id for chunk in chunks if chunk.id], time.time_ns()

        def read() -> list[Record]:
            records = [record for run in runs for record in self.assembler.feed(run, now, wall)]
            return records + self._due(now) if expires else records

        try:
            return self._commit(read, passing, ids)
        except Busy:
            raise
        except Exception as error:  # the sender would send the same chunk for ever
            self._events.warn(("bug",), f"a chunk could not be parsed ({error!r}), so its lines go on as plain logs")
            self._catch_up(now)
            return self._commit(lambda: [record for run in runs for record in _unparsed(run)], passing, ids)

    def expire(self, now: float, *, clock: float | None = None) -> list[Record]:
        """Send on what is due by `now`."""
        self._catch_up(now if clock is None else clock)
        return self._commit(lambda: self._due(now), [], None)

    def _due(self, now: float) -> list[Record]:
        return self.assembler.expire(now) + self.assembler.shed()

    def close(self) -> None:
        self._catch_up(0)
        self._commit(self.assembler.close, [], None)

    def _catch_up(self, now: float) -> None:
        """After a failure, the saved state is the true one."""
        if self._stale:
            self.assembler, self._stale = self._restored(now), False

    def _commit(
        self, read: Callable[[], list[Record]], passing: list[Run], chunk_ids: list[str] | None
    ) -> list[Record]:
        self._stale = True
        everything = records = read()
        if records or chunk_ids is not None:
            if self._settings.include:
                records = [record for record in everything if self._included[record.source]]
            groups = self._pipeline.finish(records)
            batches = self._pipeline.encode(groups, self._outbox.wanted, time.time_ns())
            if self._sends_back:
                batches += forward_batches(self._entries(everything, passing))
            states = self.assembler.changes()
            self._outbox.commit(batches, len(records), states if self._saves_state else {}, chunk_ids or ())
            self._watch.saw(groups)
            if excluded := len(everything) - len(records) + sum(len(run.texts) for run in passing):
                self._events.ignored("excluded", excluded)
            self._count(self.assembler.tally)
        self._stale = False
        return everything

    def _entries(self, records: list[Record], passing: list[Run]) -> list[Entry]:
        unchanged = [(origin, origin.entry) for run in passing for origin in run.origins if origin and origin.entry]
        return [
            *entries_of(records, self._settings.receivers.line_keys, redacted=bool(self._settings.redact)),
            *unchanged,
        ]

    def _count(self, tally: Tally) -> None:
        counts: Counter[tuple[str, ...]] = self._events.counts
        counts["records", "info"] += tally.skipped
        counts["blocks", "unparsed"] += tally.unparsed_blocks
        counts["blocks", "late_piece"] += tally.late_pieces
        for outcome in ("split", "joined", "repeated"):
            counts["lines", outcome] += getattr(tally, outcome)
        for limit in tally.past_limits:
            self._events.limit_reached(limit)
        for name, zero in msgspec.structs.asdict(Tally()).items():
            setattr(tally, name, zero)


def _unparsed(run: Run) -> list[Record]:
    return [
        Record(run.source, run.stamps[at], "", "", text, text, run.origins[at]) for at, text in enumerate(run.texts)
    ]
