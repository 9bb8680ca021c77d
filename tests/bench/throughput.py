"""CPU, memory and delay on real logs, beside the Collector and Fluent Bit."""

import resource
import statistics
import time

from tests.bench import contenders, load, print_heading, print_row, sized, target
from tests.bench.measure import IncompleteError, deliver, measure
from tests.bench.sink import Sink

TRICKLE_SECONDS = sized(20, least=2)
BACKLOG_LINES = sized(200_000)
STEADY_LINES_PER_SECOND = 20_000
IDLE_SECONDS = sized(10)


def _measure_peer(folder, make_program, shape):
    """Fluent Bit now and then stops delivering under a backlog. That run says nothing of its cost."""
    try:
        return measure(folder, make_program, shape)
    except IncompleteError as error:
        print(f"A peer's run is repeated, because {error}", flush=True)
        return measure(folder, make_program, shape)


def _compare(folder, name, shape, repeats, peers):
    """Prints a row for each program, and returns their results by name."""
    ours = contenders.ours()
    results = {program: [] for program in ours | peers}
    for _ in range(repeats):  # in turn, so that a busy moment of the machine falls on all alike
        for program, make_program in ours.items():
            results[program].append(measure(folder, make_program, shape))
        for program, make_program in peers.items():
            results[program].append(_measure_peer(folder, make_program, shape))
    for program, runs in results.items():
        costs = [run.cpu for run in runs]
        cpu = f"{statistics.median(costs):.1f} ({min(costs):.1f} to {max(costs):.1f})"
        megabytes, delay = max(run.megabytes for run in runs), max(run.delay for run in runs)
        print_row(name, program, cpu, f"{megabytes:.0f}", f"{delay:.2f} s")
    return results


def _print_heading():
    print_heading("shape", "program", "CPU s per million lines", "peak MB", "END to export, p99")


def _judge_cpu(name, results, peers, most):
    cost = {program: statistics.median(run.cpu for run in runs) for program, runs in results.items()}
    fastest = min(peers, key=cost.get)
    target(f"{name}: CPU against the fastest peer, {fastest}", cost["otelk8s"] / cost[fastest], most, " times")
    if contenders.OTHER in cost:
        target(f"{name}: CPU against the other otelk8s", cost["otelk8s"] / cost[contenders.OTHER], 1, " times")


def cpu(folder):
    """Both shapes, beside the peers."""
    peers = contenders.peers()
    print("Only otelk8s writes to disk before its ack, and only it makes spans.\n")
    _print_heading()
    trickle = _compare(folder, "trickle", load.trickle(TRICKLE_SECONDS), sized(2), peers)
    backlog = _compare(folder, "backlog", load.backlog(load.real_lines(BACKLOG_LINES)), sized(3), peers)
    print()
    _judge_cpu("trickle", trickle, peers, 1.5)
    _judge_cpu("backlog", backlog, peers, 0.7)
    target("trickle: END to export at p99", max(run.delay for run in trickle["otelk8s"]), 1, " s")


def quick_trickle(folder):
    """otelk8s alone, once."""
    _print_heading()
    _compare(folder, "trickle", load.trickle(TRICKLE_SECONDS), repeats=1, peers={})


def quick_backlog(folder):
    """otelk8s alone, once."""
    _print_heading()
    _compare(folder, "backlog", load.backlog(load.real_lines(BACKLOG_LINES)), repeats=1, peers={})


def steady(folder):
    """Memory and delay at 20,000 lines a second, and the CPU of doing nothing."""
    paced = load.backlog(load.real_lines(sized(200_000)), lines_per_second=STEADY_LINES_PER_SECOND)
    for protocol in ("http/protobuf", "grpc"):
        with Sink(protocol=protocol) as sink, contenders.Otelk8s(folder / protocol[:4], sink) as program:
            program.metrics()  # a scraped process has loaded more
            delays = deliver(paced, program, sink)
            program.wait_until_idle()
            target(f"{protocol}: resident at 20,000 lines a second", program.peak_megabytes, 100, " MB")
            target(f"{protocol}: END to export at p99", statistics.quantiles(delays, n=100)[-1], 1, " s")
            before = program.cpu_seconds
            time.sleep(IDLE_SECONDS)
            target(f"{protocol}: idle", (program.cpu_seconds - before) / IDLE_SECONDS * 100, 1, "% of a core")
    print(f"        {sink.bytes / len(paced.lines):.0f} bytes of queue a line")


def _judge_growth(folder, name, base_load, grown_load):
    base, grown = (measure(folder, contenders.Otelk8s, each) for each in (base_load, grown_load))
    figures = f"{base.cpu:.1f} to {grown.cpu:.1f} CPU s per million, {base.megabytes:.0f} to {grown.megabytes:.0f} MB"
    target(f"{name}: time per line ({figures})", grown.cpu / base.cpu, 1.3, " times")


def scale(folder):
    """The time per line at ten times the lines, and at 1,000 senders."""
    lines = sized(60_000)
    _judge_growth(folder, "ten times the lines", *(load.backlog(load.real_lines(n)) for n in (lines, 10 * lines)))

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # Both loads are 200 chunks a second. Chunks end with a record, as a block cut for 5 s would be given up on.
    flushes = sized(2)
    few = load.trickle(flushes * 25, sender_count=40, interval=0.2, whole_records=True)
    many = load.trickle(flushes, sender_count=1000, interval=5, whole_records=True)
    _judge_growth(folder, "1,000 senders against 40", few, many)
