"""A large audit log: `report` beside jq, and `serve` at 5,000 events a second."""

import dataclasses
import functools
import json
import re
import shutil
import time
import uuid
from datetime import datetime, timedelta

from tests.bench import load, replay, sized, target
from tests.bench.contenders import Otelk8s
from tests.bench.files import run
from tests.bench.measure import wait_for_all
from tests.bench.sink import Sink
from tests.support import ROOT, SHARED
from tests.support.process import OTELK8S

EVENTS_PER_SECOND = 5000
AS_SHIPPED = {"logs": {"audit_events": "traced"}}
# A quarter of a recording's events are slow. With nine calm copies to each whole one, about 3% are.
_CALM_COPIES = 9
_SELECT_SLOW = 'select(.annotations["apiserver.latency.k8s.io/total"])'


def recordings():
    """The paths of each recorded outage's audit log, apiserver log and etcd log."""
    sample = ROOT / "otelk8s" / "sample"
    found = [[sample / "audit.log", sample / "kube-apiserver.log", sample / "etcd.log"]]
    found += [
        [each / "audit.jsonl", each / "apiserver.log", each / "etcd.log"] for each in sorted(SHARED.glob("outages/v*"))
    ]
    return [paths for paths in found if all(path.exists() for path in paths)]


def is_slow(event):
    if event["stage"] != "ResponseComplete" or event["verb"] == "watch":
        return False
    start, end = (datetime.fromisoformat(event[key]) for key in ("requestReceivedTimestamp", "stageTimestamp"))
    return end - start > timedelta(milliseconds=500)


def _calm(log):
    """The log without its slow and failed requests."""
    events = {line: json.loads(line) for line in log.text.splitlines()}
    troubled = {
        event["auditID"]
        for event in events.values()
        if is_slow(event) or event.get("responseStatus", {}).get("code", 0) > 400
    }
    kept = [line for line, event in events.items() if event["auditID"] not in troubled]
    return dataclasses.replace(log, text="\n".join(kept))


@functools.cache
def _audit_logs():
    whole = [replay.Log.read(audit_path) for audit_path, *_ in recordings()]
    return whole + [_calm(log) for log in whole] * _CALM_COPIES


def real_events(count):
    return next(replay.parts(replay.replay(_audit_logs()), count))


def _as_the_tap_sends(line, _):
    return {"log": line.text, "k8s.cluster.name": "prod", "k8s.node.name": "node-0", "service.name": "kube-apiserver"}


def backlog(events, events_per_second=None):
    node = load.Node("node-0", _as_the_tap_sends)
    node.tag = "apiserver.audit"
    return load.Load([node.full_chunks(events, events_per_second)])


def slow_requests(events, sink):
    """A function that says how many of the slow requests have no trace in the sink yet."""
    decoded = (json.loads(line.text) for line in events)
    wanted = {uuid.UUID(event["auditID"]).bytes for event in decoded if is_slow(event)}
    assert wanted, "so few events hold no slow request"

    def missing():
        absent = wanted - sink.trace_ids
        return f"{len(absent):,} of {len(wanted):,} slow requests" if absent else ""

    return missing


def serve(folder):
    events = real_events(sized(40 * EVENTS_PER_SECOND, least=4 * EVENTS_PER_SECOND))
    paced = backlog(events, EVENTS_PER_SECOND)
    with Sink() as sink, Otelk8s(folder, sink, config=AS_SHIPPED) as program:
        missing = slow_requests(events, sink)
        cpu_before, began = program.cpu_seconds, time.monotonic()
        paced.send(program.forward)
        lag = time.monotonic() - began - paced.chunks[-1].due
        wait_for_all(missing, program)
        cost = (program.cpu_seconds - cpu_before) / len(events) * 1e6
        assert program.metric("records_received_total") == len(events)
        print(f"{len(events):,} events, {len(sink.trace_ids):,} traces, {cost:.1f} CPU s per million events")
        print(f"{sink.bytes / len(events):.0f} bytes of queue an event")
        target("the last chunk's ack, after the chunk was due", lag, 1, " s")
        target("memory at 5,000 events a second", program.peak_megabytes, 150, " MB")


def _write_audit_log(path, size):
    with path.open("w") as file:
        for copy in replay.copies(_audit_logs()):
            file.write(copy.text + "\n")
            if file.tell() >= size:
                return


def report(folder):
    assert shutil.which("jq"), "this benchmark needs jq on PATH"
    path = folder / "audit.log"
    _write_audit_log(path, sized(10**9, least=3 * 10**7))
    jq = run(["jq", "--compact-output", _SELECT_SLOW, path], folder / "selected.log")
    ours = run([*OTELK8S, "report", path], folder / "report.txt")
    with (folder / "selected.log").open() as selected:
        annotated = sum(1 for _ in selected)
    counted = int(re.search(r"([\d,]+) slow requests", (folder / "report.txt").read_text())[1].replace(",", ""))
    assert counted >= annotated > 0, f"the report counts {counted:,} slow requests, and jq selects {annotated:,}"
    print(f"{path.stat().st_size / 1e9:.2f} GB: jq selects {annotated:,} events in {jq.seconds:.1f} s")
    print(f"`report` explains {counted:,} requests in {ours.seconds:.1f} s")
    target("time against jq's", ours.seconds / jq.seconds, 1, " times")
    target("memory", ours.megabytes, 300, " MB")
