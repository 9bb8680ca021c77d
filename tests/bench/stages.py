"""Where the CPU goes: each stage timed in one process, with no sockets or store, beside the whole."""

import gc
import statistics
import time
from collections import Counter

from otelk8s.enrich.resources import Defaults, Enricher
from otelk8s.gateway.watch import Watch
from otelk8s.klog.assembler import Assembler, Reading
from otelk8s.model.events import Events
from otelk8s.model.limits import Limits
from otelk8s.pipeline import Pipeline, Shaping
from otelk8s.receivers.forward_entries import read_chunk
from otelk8s.receivers.forward_frames import Framer, read_message
from tests.bench import contenders
from tests.bench.load import make_chunks
from tests.bench.throughput import LINES, ORDINARY, OUTAGE, REPEATS, TRACES_ONLY, measure

_READ_BYTES = 512 * 1024


def _time_stages(chunks, with_logs):
    """CPU seconds per million lines."""
    limits, assembler = Limits(), Assembler(Reading(skip_info=not with_logs))
    framer, pipeline, watch = Framer(limits.message_bytes), Pipeline(Enricher(Defaults()), Shaping()), Watch(Events())
    spent = Counter()

    def decode(message):
        for start in range(0, len(message), _READ_BYTES):
            framer.feed(message[start : start + _READ_BYTES])
            frame = framer.next_frame()
        return read_chunk(read_message(frame, limits), ("log",)).runs[0]

    def timed(stage, work, *arguments):
        began = time.process_time()
        result = work(*arguments)
        spent[stage] += time.process_time() - began
        return result

    for serial, chunk in enumerate(chunks):
        run = timed("finding and decoding Forward entries", decode, memoryview(chunk.message(serial)))
        records = timed("reading records and blocks", assembler.feed, run, serial, time.time_ns())
        records += timed("reading records and blocks", assembler.expire, serial)
        groups = timed("real ends, causes and ids", pipeline.finish, records)
        timed("encoding spans", pipeline.encode, groups, ["traces"])
        timed("encoding logs", pipeline.encode, groups, ["logs"] * with_logs)
        timed("metrics and the status page", watch.saw, groups)
    return {stage: seconds / sum(chunk.lines for chunk in chunks) * 1e6 for stage, seconds in spent.items()}


def stages(folder):
    mixes = {
        "ordinary": (ORDINARY, contenders.otelk8s),
        "traces only": (ORDINARY, TRACES_ONLY),
        "outage": (OUTAGE, contenders.otelk8s),
    }
    gc.disable()  # `serve` collects rarely
    columns = []
    for share, make in mixes.values():
        chunks, rounds = make_chunks(LINES, share), []
        for _ in range(REPEATS):
            own, whole = _time_stages(chunks, make is not TRACES_ONLY), measure(folder, make, chunks).cpu
            rounds.append(own | {"the rest: sockets, SQLite, HTTP, freeing": whole - sum(own.values()), "all": whole})
        columns.append({stage: statistics.median(each[stage] for each in rounds) for stage in rounds[0]})
    gc.enable()
    print(f"| stage | {' | '.join(mixes)} |\n" + "| --- " * 4 + "|")
    for stage in columns[0]:
        print(f"| {stage} | {' | '.join(f'{column[stage]:.1f}' for column in columns)} |")
