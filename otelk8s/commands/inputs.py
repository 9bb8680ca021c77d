"""Files and standard input as groups of finished records."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from otelk8s import config
from otelk8s.commands import Failed
from otelk8s.enrich.resources import Enricher
from otelk8s.files.decoding import Unreadable
from otelk8s.files.paths import STDIN, open_input, read_chunks
from otelk8s.files.runs import read_runs
from otelk8s.files.sorting import TimeSorter
from otelk8s.model.output import Output
from otelk8s.model.settings import Settings
from otelk8s.model.sources import named_source
from otelk8s.pipeline import Pipeline


class Inputs:
    """A file that cannot be read does not stop the others: `check` reports it at the end."""

    def __init__(
        self, names: Sequence[str], settings: Settings, *, skip_info: bool, time_shift_ms: int | None = None
    ) -> None:
        defaults = config.defaults_of(settings, for_files=True)
        if time_shift_ms is not None:
            defaults.attributes["otelk8s.time_shift_ms"] = time_shift_ms
        options = config.pipeline_options(settings, from_files=True, skip_info=skip_info, time_shift_ms=time_shift_ms)
        self.pipeline = Pipeline(options, Enricher(defaults), TimeSorter())
        self.on_read: Callable[[int], None] = lambda _: None
        self.interrupted = False
        self._names = names
        self.tally = self.pipeline.tally
        self._longest_line = settings.limits.line_length
        self._failures: list[str] = []

    def __iter__(self) -> Iterator[Output]:
        for name in self._names:
            shown = "standard input" if name == STDIN else name
            try:
                with open_input(name) as file:
                    yield from self._read(file, shown)
            except OSError as error:
                self._failures.append(f"cannot read {shown}: {error.strerror}")
            except Unreadable as error:
                self._failures.append(f"cannot read {shown}: {error}")
        yield from self.pipeline.close()

    def _read(self, file: BinaryIO, name: str) -> Iterator[Output]:
        marked = self.tally.marked
        source = named_source(name.encode(errors="replace").decode())
        for run in read_runs(self._chunks(file), source, self._longest_line):
            yield self.pipeline.feed_file(run, time.time_ns())
        if self.tally.marked == marked:
            self._failures.append(
                f"{name} holds neither a klog record nor a Trace block; is it a Kubernetes component's log?"
            )

    def _chunks(self, file: BinaryIO) -> Iterator[bytes]:
        """Ctrl-C while waiting on a pipe ends the input, so that what is held still goes out."""
        try:
            for chunk in read_chunks(file):
                self.on_read(len(chunk))
                yield chunk
        except KeyboardInterrupt:
            self.interrupted = True

    def total_bytes(self) -> int | None:
        paths = [Path(name) for name in self._names]
        return sum(path.stat().st_size for path in paths) if all(path.is_file() for path in paths) else None

    def check(self) -> None:
        if self._failures:
            raise Failed("\n".join(self._failures))
