"""Forward chunks as Fluent Bit fills them, a sender, and a sink that only counts."""

import re
import time
from dataclasses import dataclass

import msgpack
from google.protobuf.internal.decoder import _DecodeVarint

from otelk8s.receivers import otlp_schema
from tests.support import logs, senders
from tests.support.backend import Backend
from tests.support.otlp import REQUESTS

CHUNK_BYTES = 2_048_000
NODE = "node-0000"
TAG = f"kube.var.log.containers.kube-apiserver-{NODE}_kube-system_kube-apiserver-{'ab' * 32}.log"

_END = re.compile(r"Trace\[(\d+)\]: \[\S+\] \[\S+\] END")
_EXPORTED_END = re.compile(_END.pattern.encode())
_EXPORTED_ROOT = re.compile(rb"\x0dklog\.trace\.id\x12.\x18", re.DOTALL)


@dataclass
class Chunk:
    head: bytes  # all but the options
    lines: int
    records: int
    ends: list

    def message(self, serial, node=NODE):
        head = self.head if node == NODE else self.head.replace(NODE.encode(), node.encode())
        return head + msgpack.packb({"chunk": f"{serial:024d}", "size": self.lines})


def make_chunks(count, block_share, size=CHUNK_BYTES, whole_records=False):
    """In the `[time, record]` shape, which every peer reads. A chunk ends wherever it is full, inside a block too."""
    metadata = senders.kubernetes(NODE)
    chunks, texts, packed, length = [], [], [], 0

    def close():
        head = b"\x93" + msgpack.packb(TAG) + b"\xdd" + len(packed).to_bytes(4) + b"".join(packed)
        ends = [int(found[1]) for text in texts if (found := _END.match(text))]
        chunks.append(Chunk(head, len(texts), sum(not text.startswith("Trace[") for text in texts), ends))

    for instant, line in logs.stamped_lines(1, count, block_share):
        if length > size and not (whole_records and line.startswith("Trace[")):
            close()
            texts, packed, length = [], [], 0
        texts.append(line)
        packed.append(msgpack.packb([senders.event_time(instant), senders.enriched(instant, line, metadata)]))
        length += len(packed[-1])
    close()
    return chunks


def send_all(port, chunks, lines_per_second=None, sources=1):
    """On one connection, waiting for each ack. Returns when each block's END was sent."""
    sent_at, lines, began = {}, 0, time.monotonic()
    with senders.connect(port, seconds=120) as connection:
        for serial, chunk in enumerate(chunks):
            message = chunk.message(serial, f"node-{serial % sources:04d}")
            if lines_per_second:
                time.sleep(max(0, began + lines / lines_per_second - time.monotonic()))
            sent_at |= dict.fromkeys(chunk.ends, time.monotonic())
            connection.sendall(message)
            assert "ack" in senders.answer(connection)
            lines += chunk.lines
    return sent_at


class Sink(Backend):
    def __init__(self, **options):
        super().__init__(**options)
        self.logs = self.spans = self.roots = self.bytes = 0
        self.arrivals = {"logs": {}, "traces": {}}

    def keep(self, request):
        self.requests.clear()
        body = request.body
        self.bytes += len(body)
        if request.signal == "logs":
            groups = otlp_schema.Request.FromString(body).resources
            self.logs += sum(len(scope.records) for group in groups for scope in group.scopes)
            numbers = [int(number) for number in _EXPORTED_END.findall(body)]
        else:
            groups = REQUESTS["traces"].FromString(body).resource_spans
            self.spans += sum(len(scope.spans) for group in groups for scope in group.scope_spans)
            numbers = [_DecodeVarint(body, found.end())[0] for found in _EXPORTED_ROOT.finditer(body)]
            self.roots += len(numbers)
        self.arrivals[request.signal] |= dict.fromkeys(numbers, request.time)
