"""`otelk8s convert`: files or a pipe to OTLP."""

import contextlib
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from otelk8s.analysis.findings import Findings, why_no_blocks
from otelk8s.commands import Failed
from otelk8s.commands.inputs import Inputs
from otelk8s.exporters.targets import Targets, backend_of, resolve_targets
from otelk8s.files.paths import open_input
from otelk8s.model.batches import Batch
from otelk8s.model.output import Output
from otelk8s.model.records import Block
from otelk8s.model.settings import Exporter, Settings
from otelk8s.model.telemetry import log
from otelk8s.model.text import counted, duration, printable
from otelk8s.model.timestamps import HOUR, MILLISECOND, rfc3339
from otelk8s.otel.json_lines import json_line


def _length(block: Block) -> int:
    return block.root.end - block.root.start


class Summary:
    def __init__(self) -> None:
        self.records = self.blocks = self.incomplete = self.first = self.last = 0
        self.slowest: Block | None = None
        self._sources = Findings(until=0)  # which keeps nothing but what each source is

    def add(self, output: Output) -> None:
        for source, records in output.records.items():
            self.records += len(records)
            times = [record.time for record in records if record.time]
            self.first, self.last = min(filter(None, [self.first, *times]), default=0), max([self.last, *times])
            blocks = [record.block for record in records if record.block]
            self.blocks += len(blocks)
            self.incomplete += sum(not block.complete for block in blocks)
            self.last = max([self.last, *(block.root.end for block in blocks)])
            self.slowest = max(filter(None, [self.slowest, *blocks]), key=_length, default=None)
            if not self.blocks:
                self._sources.add(source, records)

    def line(self, unparsed: int, destination: str) -> str:
        flaws = [
            f"{count} {flaw}"
            for count, flaw in ((self.incomplete, "incomplete"), (unparsed, "more left unparsed"))
            if count
        ]
        text = f"{counted(self.records, 'log record')}, {counted(self.blocks, 'trace')}"
        text += f" ({', '.join(flaws)})" if flaws else ""
        text += f" sent to {destination}" if destination else ""
        if self.first:
            text += f", from {rfc3339(self.first)} to {rfc3339(self.last)}"
        if self.slowest:
            text += f"; the slowest is {self.slowest.trace_id.hex()} ({duration(_length(self.slowest))})"
            if destination and self.last < time.time_ns() - HOUR:
                text += "; backends search only recent time, so open it by id or use --shift-to-now"
            return text
        reasons = (
            why_no_blocks(each.source, each.verbosity) for each in self._sources.sources.values() if each.is_klog
        )
        return f"{text}. {next(filter(None, reasons), '')}".strip()


def convert(names: Sequence[str], settings: Settings, *, shift_to_now: bool) -> None:
    targets = resolve_targets(settings)
    signals = {signal for each in targets.values() for signal in each} or set(
        settings.exporters.get("default", Exporter()).signals
    )
    with contextlib.ExitStack() as stack:
        shift = None
        if shift_to_now:
            names = [name if _is_stored(name) else _spool(name, stack) for name in names]
            shift = _shift_to_now(names, settings)
        inputs = Inputs(names, settings, skip_info="logs" not in signals, time_shift_ms=shift)
        write = stack.enter_context(_output(targets))
        summary = Summary()
        is_pipe = not all(map(_is_stored, names))
        for output in _followed(inputs) if is_pipe else inputs:
            write(inputs.pipeline.encode(output, signals))
            summary.add(output)
    summary.records += inputs.tally.skipped
    if inputs.tally.marked:
        destination = ", ".join(map(backend_of, targets.values()))
        log.info("%s", printable(summary.line(inputs.tally.unparsed_blocks, destination)))
    for limit in sorted(set(inputs.tally.past_limits)):
        log.warning("the input reached the limit %s: some records went out in parts, and no text was dropped", limit)
    inputs.check()


def _is_stored(name: str) -> bool:
    """As against a pipe."""
    return Path(name).is_file() or Path(name).is_dir()


def _followed(inputs: Inputs) -> Iterator[Output]:
    """A pipe may never end, so what it has given is joined whenever it falls idle, or every few seconds."""
    flushed = time.monotonic()
    for output in inputs:
        yield output
        if inputs.pipeline.flush_is_due(time.monotonic() - flushed):
            yield from inputs.pipeline.flush()
            flushed = time.monotonic()


def _spool(name: str, stack: contextlib.ExitStack) -> str:
    """The shift is known only at the end, and a pipe cannot be read twice."""
    path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "stdin"
    try:
        with path.open("wb") as copy, open_input(name) as pipe:
            shutil.copyfileobj(pipe, copy)
    except OSError as error:
        raise Failed(f"cannot read {name}: {error.strerror}") from None
    return str(path)


def _shift_to_now(names: Sequence[str], settings: Settings) -> int:
    summary = Summary()
    for output in Inputs(names, settings, skip_info=True):
        summary.add(output)
    return (time.time_ns() - summary.last) // MILLISECOND if summary.last else 0


@contextlib.contextmanager
def _output(targets: Targets) -> Iterator[Callable[[Sequence[Batch]], None]]:
    if not targets:
        yield _print
        return
    from otelk8s.commands.sending import Sender

    with Sender(targets) as sender:
        yield sender.send
    if rejected := sum(
        count for key, count in sender.telemetry.counts.items() if key[0] == "dropped" and key[-1] == "rejected"
    ):
        raise Failed(f"export failed: the backend rejected {counted(rejected, 'item')}")


def _print(batches: Sequence[Batch]) -> None:
    for batch in batches:
        sys.stdout.buffer.write(json_line(batch))
    sys.stdout.buffer.flush()
