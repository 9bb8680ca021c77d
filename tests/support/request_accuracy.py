"""Prints the table of docs/accuracy.md on requests' causes: python -m tests.support.request_accuracy"""

import json
from collections import Counter
from datetime import datetime, timedelta

from tests.support import SHARED
from tests.support.otlp import Output
from tests.support.process import otelk8s

SOURCES = {
    "the apiserver's log": ["apiserver.log"],
    "the audit log": ["audit.jsonl"],
    "audit and etcd": ["audit.jsonl", "etcd.log"],
    "audit and apiserver": ["audit.jsonl", "apiserver.log"],
    "all three": ["audit.jsonl", "apiserver.log", "etcd.log"],
}


def labels_of(recording):
    """The cause of each request over 500 ms, by its trace id."""
    labels = json.loads((recording / "causes.json").read_text())["requests"]
    last_events = {event["auditID"]: event for event in map(json.loads, (recording / "audit.jsonl").open())}

    def is_slow(event):
        start, end = (datetime.fromisoformat(event[key]) for key in ("requestReceivedTimestamp", "stageTimestamp"))
        return end - start > timedelta(milliseconds=500)

    return {key.replace("-", ""): cause for key, cause in labels.items() if is_slow(last_events[key])}


def score(recording, files, labels):
    output = Output.from_json_lines(
        otelk8s("convert", "--signals", "traces", *(recording / each for each in files)).stdout
    )
    roots = sorted((span for span in output.spans if not span.parent_id), key=lambda span: span.end - span.start)
    causes = {span.trace_id: span.attributes["otelk8s.cause"] for span in roots}  # the longest root of each trace
    counts = Counter()
    for trace_id, label in labels.items():
        cause = causes.get(trace_id, "unknown")
        is_right = cause == label or (cause == "response" and label in ("client", "serialization"))
        counts["right" if is_right else "unknown" if cause == "unknown" else "wrong"] += 1
    return f"{counts['right'] / len(labels):.0%} ({counts['wrong']})"


if __name__ == "__main__":
    print(f"| recording | slow requests | {' | '.join(SOURCES)} |\n" + "| --- " * (2 + len(SOURCES)) + "|")
    for folder in sorted(SHARED.glob("outages/*")):
        known = labels_of(folder)
        scores = " | ".join(score(folder, files, known) for files in SOURCES.values())
        print(f"| {folder.name} | {len(known)} | {scores} |")
