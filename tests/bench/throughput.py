"""CPU, memory and delay, beside the Collector and Fluent Bit."""

import json
import shutil
import statistics
import time
import uuid
from dataclasses import dataclass
from functools import partial

from confluent_kafka import Producer

from tests.bench import contenders, target
from tests.bench.load import Sink, make_chunks, send_all
from tests.support import logs, senders
from tests.support.peers import Kafka
from tests.support.process import Serve
from tests.support.tls import Certificates

LINES = 300_000
REPEATS = 5
OTLP_RECORDS = 1000  # in a request, as from Fluent Bit
ORDINARY, OUTAGE = 0.05, 0.5
TRACES_ONLY = partial(contenders.otelk8s, signals="traces")


@dataclass
class Result:
    cpu: float  # seconds per million lines
    megabytes: float
    lines_per_second: float
    delay: float  # from END to export, at p99
    bytes_per_line: float


def measure(folder, make, chunks, tries_left=2, **pace):
    lines, records, blocks = (
        sum(each) for each in zip(*((c.lines, c.records, len(c.ends)) for c in chunks), strict=True)
    )
    with Sink() as sink, make(folder / uuid.uuid4().hex, sink) as process:
        contenders.ready(process)
        makes_spans = hasattr(process, "admin")
        expected = (0 if make is TRACES_ONLY else records, blocks) if makes_spans else (lines, 0)
        cpu, began = process.cpu_seconds, time.monotonic()
        sent_at = send_all(process.forward, chunks, **pace)
        try:
            process.wait_until(lambda: sink.logs >= expected[0] and sink.roots >= expected[1], 45)
        except AssertionError:
            if makes_spans or not tries_left:
                raise
            print(f"a peer delivered {sink.logs:,} of {lines:,} lines and stopped, so its run is repeated", flush=True)
            return measure(folder, make, chunks, tries_left - 1, **pace)
        cpu, seconds = process.cpu_seconds - cpu, time.monotonic() - began
        assert (sink.logs, sink.roots) == expected
        arrivals = sink.arrivals["traces" if makes_spans else "logs"]
        delay = statistics.quantiles([arrivals[number] - moment for number, moment in sent_at.items()], n=100)[98]
        return Result(cpu / lines * 1e6, process.peak_megabytes, lines / seconds, delay, sink.bytes / lines)


def cpu(folder):
    peers = {"Collector": contenders.collector}
    if shutil.which("fluent-bit"):
        peers |= {"Fluent Bit": contenders.fluent_bit}
        peers |= {"Fluent Bit, metadata dropped": partial(contenders.fluent_bit, keep_metadata=False)}
    else:
        print("fluent-bit is not on PATH, so only the Collector is compared\n")
    print("Only otelk8s writes to disk before its ack, and only it makes spans.\n")
    print("| mix | program | CPU s per million lines | peak MB | END to export |\n" + "| --- " * 5 + "|")
    targets = []
    for mix, share, ours in (
        ("ordinary", ORDINARY, {"otelk8s": (contenders.otelk8s, 0.5), "otelk8s, traces only": (TRACES_ONLY, 0.3)}),
        ("outage", OUTAGE, {"otelk8s": (contenders.otelk8s, 1.0)}),
    ):
        chunks, fewer = make_chunks(LINES, share), make_chunks(LINES // 3, share)
        programs = {name: make for name, (make, _) in ours.items()} | peers
        # In turn, so that a busy moment of the machine falls on all alike.
        rounds = [{name: measure(folder, make, chunks) for name, make in programs.items()} for _ in range(REPEATS)]
        costs, delays = {}, {}
        for name, make in programs.items():
            runs = sorted((each[name] for each in rounds), key=lambda run: run.cpu)
            middle = runs[len(runs) // 2]
            costs[name] = middle.cpu
            delays[name] = measure(folder, make, fewer, lines_per_second=middle.lines_per_second / 2).delay
            spread = f"{middle.cpu:.1f} ({runs[0].cpu:.1f} to {runs[-1].cpu:.1f})"
            print(
                f"| {mix} | {name} | {spread} | {max(run.megabytes for run in runs):.0f} | {delays[name]:.2f} s |",
                flush=True,
            )
        fastest = min(costs[name] for name in peers if "dropped" not in name)
        targets += [
            (f"{mix}, {name}: CPU against the fastest peer", costs[name] / fastest, most)
            for name, (_, most) in ours.items()
        ]
        targets += [(f"{mix}, {name}: END to export", delays[name], 1, " s") for name in ours]
    print()
    for each in targets:
        target(*each)


def steady(folder):
    for mix, share in (("ordinary", ORDINARY), ("outage", OUTAGE)):
        chunks = make_chunks(LINES, share)
        for protocol in ("http/protobuf", "grpc"):
            with Sink(protocol=protocol) as sink, contenders.otelk8s(folder / f"{mix}-{protocol[:4]}", sink) as process:
                process.metrics()
                send_all(process.forward, chunks, lines_per_second=20_000)
                process.wait_until_idle()
                target(f"{mix}, {protocol}: resident at 20,000 lines a second", process.peak_megabytes, 100, " MB")
                before = process.cpu_seconds
                time.sleep(10)
                target(f"{mix}, {protocol}: idle", (process.cpu_seconds - before) * 10, 1, "% of a core")
        print(f"        {mix}: {sink.bytes / LINES:.0f} bytes of queue a line")


def scale(folder):
    chunks = make_chunks(LINES, ORDINARY, whole_records=True)
    run = partial(measure, folder, contenders.otelk8s)
    base = sorted((run(chunks) for _ in range(REPEATS)), key=lambda result: result.cpu)[REPEATS // 2]
    print(f"        {LINES:,} lines: {base.cpu:.1f} CPU s per million, {base.megabytes:.0f} MB")
    for name, result in (("10 times the lines", run(chunks * 10)), ("1,000 sources", run(chunks * 10, sources=1000))):
        target(f"{name}: time per line ({result.megabytes:.0f} MB)", result.cpu / base.cpu, 1.3, " times")
    small = make_chunks(LINES // 5, ORDINARY, size=20_000, whole_records=True)
    for sources in (1, 1000):
        result = run(small, sources=sources)
        print(f"        chunks of 20 lines, {sources} sources: {result.cpu:.0f} CPU s/M, {result.megabytes:.0f} MB")


def otlp(folder):
    metadata = senders.kubernetes()
    shapes = {
        "Fluent Bit's, with metadata on each record": lambda part: senders.otlp_request(
            part,
            attributes=lambda instant, line: {
                k: v for k, v in senders.enriched(instant, line, metadata).items() if k != "log"
            },
        ),
        "the Collector's filelog": lambda part: senders.otlp_request(
            part, {"k8s.pod.name": "kube-apiserver-node-1"}, lambda *_: {"log.iostream": "stderr", "logtag": "F"}
        ),
    }
    stamped = list(logs.stamped_lines(1, LINES))
    records = sum(not line.startswith("Trace[") for _, line in stamped)
    for shape, build in shapes.items():
        bodies = [build(stamped[at : at + OTLP_RECORDS]) for at in range(0, len(stamped), OTLP_RECORDS)]
        for receiver in ("http", "grpc"):
            with Sink() as sink, contenders.otelk8s(folder / uuid.uuid4().hex, sink) as process:
                before = process.cpu_seconds
                for body in bodies:
                    senders.post(process.http, body) if receiver == "http" else senders.export(process.grpc, body)
                process.wait_until(lambda sink=sink: sink.logs == records)
                cost = (process.cpu_seconds - before) / len(stamped) * 1e6
                print(f"{shape}, by {receiver}: {cost:.1f} CPU s per million lines")


def kafka(folder):
    """A backlog of Fluent Bit's JSON in one partition. The broker's own CPU is not counted."""
    stamped, metadata = list(logs.stamped_lines(1, LINES)), senders.kubernetes()
    records = sum(not line.startswith("Trace[") for _, line in stamped)
    with Kafka(folder, Certificates(folder)) as broker, Sink() as sink:
        producer = Producer({"bootstrap.servers": broker.address, "queue.buffering.max.messages": 2 * LINES})
        for instant, line in stamped:
            record = {"@timestamp": instant / 1e9} | senders.enriched(instant, line, metadata)
            producer.produce("otelk8s", json.dumps(record), "node-1")
        assert producer.flush(120) == 0
        with Serve(
            folder / "replica", *sink.flags, config={"receivers": {"kafka": {"brokers": [broker.address]}}}
        ) as process:
            before = process.cpu_seconds
            process.wait_until(lambda: sink.logs == records, 300)
            cost = (process.cpu_seconds - before) / len(stamped) * 1e6
            print(f"{cost:.1f} CPU s per million lines, {process.peak_megabytes:.0f} MB")
