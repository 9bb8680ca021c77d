"""Legal messages that cost the most time or memory. Each is made once, and can then be sent any number of times."""

import gzip
import uuid

import msgpack

from tests.support import logs, requests, senders

_SECONDS = int(logs.START.timestamp())


def gzipped(tag, records):
    """A function that gives a Forward message of the records, with a new chunk id each time."""
    packed = gzip.compress(b"".join(msgpack.packb([_SECONDS, record]) for record in records), 1)
    return lambda: msgpack.packb([tag, packed, {"compressed": "gzip", "chunk": uuid.uuid4().hex}])


def lines(tag, texts):
    return gzipped(tag, ({"log": text} for text in texts))


def pods(numbers, annotation_bytes):
    """One line from each of many pods."""
    annotations = {"annotations": {"applied": "x" * annotation_bytes}}
    return gzipped(
        "pods", ({"log": logs.AFTER, "kubernetes": senders.kubernetes(f"n{each}") | annotations} for each in numbers)
    )


def _blocks(count):
    return [line for _, line in logs.stamped_lines(1, count, block_share=1)][:count]


def _slow_requests(count):
    return (requests.audit(auditID=requests.other_id(number)) for number in range(count))


MESSAGES = {
    "100,000 lines of blocks": lambda: lines("blocks", _blocks(100_000)),
    "100,000 blocks that never end": lambda: lines("open", (logs.block(n, logs.START, 600)[0] for n in range(100_000))),
    "100,000 lines in one record": lambda: lines("split", ["\n".join([logs.BEFORE] * 100_000)]),
    "20,000 slow requests": lambda: lines("audit", _slow_requests(20_000)),
    "20,000 pods": lambda: pods(range(20_000), 100),
    "200 pods with 100 kB of annotations": lambda: pods(range(200), 100_000),
    "a line of 20 MB": lambda: lines("long", [logs.AFTER + " a=1" * 5 * 10**6]),
    "a stack trace of 10,000 lines": lambda: lines("stack", [logs.AFTER + "\n\t/go/src/main.go:3 +0x1d" * 10_000]),
    "records of 190,000 values": lambda: gzipped(
        "values", ({"log": "x", "a": [n, *[{}] * 190_000]} for n in range(20))
    ),
    "prefixes of digits": lambda: lines("digits", ["1 " * 20 + "x " + logs.AFTER, "1" * 45] * 20_000),
}
