"""Chunks to committed batches. Nothing is counted or shown until it is stored."""

import math
import time
from collections.abc import Callable, Sequence

import msgspec

from otelk8s import config
from otelk8s.enrich.resources import Enricher
from otelk8s.gateway.activity import RecentActivity
from otelk8s.gateway.outbox import Outbox
from otelk8s.model.limits import Busy
from otelk8s.model.output import Output
from otelk8s.model.records import Chunk, Record
from otelk8s.model.settings import Settings
from otelk8s.model.stage import Stage
from otelk8s.pipeline import Pipeline


class Processor:
    """Runs one pipeline, and commits its output together with the changes to its held state."""

    def __init__(
        self,
        settings: Settings,
        enricher: Enricher,
        outbox: Outbox,
        activity: RecentActivity,
        *,
        saves_state: bool = True,
    ) -> None:
        skip_info = not {"logs", "forward"} & outbox.wanted
        self._options = config.pipeline_options(settings, from_files=False, skip_info=skip_info)
        self._enricher = enricher
        self._outbox = outbox
        self._activity = activity
        self._telemetry = activity.telemetry
        self._saves_state = saves_state
        self._stale = False
        self._pipeline = self._restored(0)

    @property
    def held(self) -> Stage[Output]:
        return self._pipeline

    def _restored(self, now: float) -> Pipeline:
        pipeline = Pipeline(self._options, self._enricher)
        if self._saves_state and (unreadable := pipeline.restore(self._outbox.store.saved_states(), now)):
            self._telemetry.store_trouble(
                "damaged", f"the saved state of {unreadable} sources was damaged, and is left out"
            )
        return pipeline

    def take(self, chunks: Sequence[Chunk], now: float, *, expires: bool = False) -> list[Record]:
        """Raises Busy, and then all is as it was. With `expires`, what is due goes into the same commit."""
        self._catch_up(now)
        runs = [run for chunk in chunks for run in chunk.runs]
        ids = [chunk.id for chunk in chunks if chunk.id]
        try:
            return self._commit(lambda: self._pipeline.feed(runs, now, time.time_ns(), expire=expires), ids)
        except Busy:
            raise
        except Exception as error:  # the sender would send the same chunk for ever
            self._telemetry.warn(("bug",), f"a chunk could not be parsed ({error!r}), so its lines go on as plain logs")
            self._catch_up(now)
            return self._commit(lambda: self._pipeline.feed_unparsed(runs), ids)

    def expire(self, now: float, *, clock: float | None = None) -> list[Record]:
        """Send on what is due by `now`."""
        self._catch_up(now if clock is None else clock)
        return self._commit(lambda: self._pipeline.expire(now), None)

    def close(self) -> None:
        self.expire(math.inf, clock=0)

    def _catch_up(self, now: float) -> None:
        """After a failure, the saved state is the true one."""
        if self._stale:
            self._pipeline, self._stale = self._restored(now), False

    def _commit(self, read: Callable[[], Output], chunk_ids: list[str] | None) -> list[Record]:
        self._stale = True
        output = read()
        if output.in_order or chunk_ids is not None:
            batches = self._pipeline.encode(output, self._outbox.wanted, time.time_ns())
            states = self._pipeline.changes()
            records = sum(map(len, output.records.values()))
            self._outbox.commit(batches, records, states if self._saves_state else {}, chunk_ids or ())
            self._activity.saw(output)
            if output.excluded:
                self._telemetry.ignored("excluded", output.excluded)
            self._count_tally()
        self._stale = False
        return output.in_order

    def _count_tally(self) -> None:
        counts, tally = self._telemetry.counts, self._pipeline.tally
        counts["records", "info"] += tally.skipped
        counts["blocks", "unparsed"] += tally.unparsed_blocks
        counts["blocks", "late_piece"] += tally.late_pieces
        for outcome in ("split", "joined", "repeated"):
            counts["lines", outcome] += getattr(tally, outcome)
        for limit in tally.past_limits:
            self._telemetry.limit_reached(limit)
        for name, zero in msgspec.structs.asdict(type(tally)()).items():
            setattr(tally, name, zero)
