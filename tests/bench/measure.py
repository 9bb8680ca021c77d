"""One program under one load: its CPU, memory and delay, taken only when everything has arrived."""

import statistics
import time
import uuid
from dataclasses import dataclass

from tests.bench.load import warm_up
from tests.bench.sink import Sink
from tests.support import is_listening
from tests.support.process import Serve

_SECONDS_TO_ARRIVE = 45


class IncompleteError(Exception):
    """A program acknowledged lines that it did not deliver."""


@dataclass
class Result:
    cpu: float  # seconds per million lines
    megabytes: float
    delay: float  # seconds from a block's END to its export, at p99
    bytes_per_line: float


class Expected:
    """What a load must become. A peer sends a log for each line; otelk8s a log for each record, and spans."""

    def __init__(self, load, program):
        self._makes_spans = isinstance(program, Serve)
        self._blocks = {number for chunk in load.chunks for number in chunk.blocks}
        self._line_count = len(load.lines)
        self._record_times = [line.instant // 1000 for line in load.lines if line.starts_record]

    def block_arrivals(self, sink):
        return sink.block_spans if self._makes_spans else sink.block_texts

    def missing(self, sink):
        """In words, or nothing when all is there."""
        logs = len(self._record_times) if self._makes_spans else self._line_count
        if sink.logs < logs:
            return f"{logs - sink.logs:,} of {logs:,} logs"
        if blocks := self._blocks - self.block_arrivals(sink).keys():
            return f"{len(blocks):,} of {len(self._blocks):,} blocks"
        if self._makes_spans and (times := set(self._record_times) - sink.log_microseconds):
            return f"the logs of {len(times):,} moments, such as {min(times)} µs"
        return ""


def deliver(load, program, sink):
    """Sends the load, waits for all of it, and returns each block's delay."""
    expected = Expected(load, program)
    sink.forget()
    sent_at = load.send(program.forward)
    deadline = time.monotonic() + _SECONDS_TO_ARRIVE
    while missing := expected.missing(sink):
        if time.monotonic() > deadline:
            raise IncompleteError(f"{missing} did not arrive\n{program.log[-1000:]}")
        time.sleep(0.05)
    arrivals = expected.block_arrivals(sink)
    return [arrivals[number] - moment for number, moment in sent_at.items()]


def measure(folder, make_program, load):
    with Sink() as sink, make_program(folder / uuid.uuid4().hex, sink) as program:
        program.wait_until(lambda: is_listening(program.forward))
        deliver(warm_up(), program, sink)
        before = program.cpu_seconds
        delays = deliver(load, program, sink)
        spent, lines = program.cpu_seconds - before, len(load.lines)
        p99 = statistics.quantiles(delays, n=100, method="inclusive")[-1] if len(delays) > 1 else 0
        return Result(spent / lines * 1e6, program.peak_megabytes, p99, sink.bytes / lines)
