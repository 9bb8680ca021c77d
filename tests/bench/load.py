"""Forward chunks as Fluent Bit fills them, and the senders that bring them in a trickle or as a backlog."""

import asyncio
import itertools
import random
import time
import uuid
from dataclasses import dataclass, field
from datetime import timedelta

import msgpack

from tests.bench import replay
from tests.support import senders

BACKLOG_CHUNK_BYTES = 2_048_000
TRICKLE_SENDERS, TRICKLE_CHUNK_LINES = 40, 25
# A container runtime stamps a line a little after the program did.
_RUNTIME_DELAY_NS = 20_000


@dataclass
class Chunk:
    body: bytes  # a Forward message without its options
    lines: list
    due: float = 0  # seconds after the start; with 0 it follows the last ack at once
    blocks: list = field(init=False)  # the numbers of the blocks that end in it

    def __post_init__(self):
        self.blocks = replay.block_numbers(self.lines)

    def message(self):
        return self.body + msgpack.packb({"chunk": uuid.uuid4().hex, "size": len(self.lines)})


@dataclass
class Load:
    """The chunks of each sender. A sender has a connection of its own, and waits for each ack."""

    senders: list

    @property
    def chunks(self):
        return [chunk for chunks in self.senders for chunk in chunks]

    @property
    def lines(self):
        return [line for chunk in self.chunks for line in chunk.lines]

    def send(self, port):
        """Returns when the END of each block was sent, by the block's number."""
        sent_at, start = {}, time.monotonic()

        async def send_chunks(chunks):
            await asyncio.sleep(start + chunks[0].due - time.monotonic())
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            for chunk in chunks:
                await asyncio.sleep(start + chunk.due - time.monotonic())
                sent_at.update(dict.fromkeys(chunk.blocks, time.monotonic()))
                writer.write(chunk.message())
                assert "ack" in msgpack.unpackb(await asyncio.wait_for(reader.read(4096), 120))
            return writer

        async def send_everything():
            for writer in await asyncio.gather(*map(send_chunks, self.senders)):
                writer.close()

        asyncio.run(send_everything())
        return sent_at


def with_metadata(line, metadata):
    """A record as Fluent Bit's `tail` input and `kubernetes` filter leave it."""
    return senders.enriched(line.instant + _RUNTIME_DELAY_NS, line.text, metadata)


class Node:
    """Packs the lines of one node's container, in the `[time, record]` shape that every peer reads."""

    def __init__(self, name, make_record=with_metadata, container="kube-apiserver"):
        self.tag = f"kube.var.log.containers.{container}-{name}_kube-system_{container}-{'ab' * 32}.log"
        self._metadata = senders.kubernetes(name, container)
        self._make_record = make_record

    def entry(self, line):
        time_read = senders.event_time(line.instant + _RUNTIME_DELAY_NS)
        return msgpack.packb([time_read, self._make_record(line, self._metadata)])

    def chunk(self, lines, due=0, entries=None):
        packer = msgpack.Packer()
        head = packer.pack_array_header(3) + packer.pack(self.tag) + packer.pack_array_header(len(lines))
        return Chunk(head + b"".join(entries or map(self.entry, lines)), lines, due)

    def full_chunks(self, lines, lines_per_second=None):
        """A chunk ends wherever it is full, inside a block too."""
        chunks, entries, size, first = [], [], 0, 0
        for count, line in enumerate(lines, 1):
            entries.append(self.entry(line))
            size += len(entries[-1])
            if size >= BACKLOG_CHUNK_BYTES or count == len(lines):
                due = first / lines_per_second if lines_per_second else 0
                chunks.append(self.chunk(lines[first:count], due, entries))
                entries, size, first = [], 0, count
        return chunks


def real_lines(count, layout="text"):
    return next(replay.parts(replay.replay(replay.apiserver_logs(layout)), count))


def backlog(lines, make_record=with_metadata, lines_per_second=None):
    """One sender with full chunks, as after an outage of the network."""
    return Load([Node("node-0", make_record).full_chunks(lines, lines_per_second)])


def trickle(flushes, sender_count=TRICKLE_SENDERS, interval=1.0, whole_records=False):
    """Senders that each flush a small chunk at every interval, each at a moment of its own."""
    shares = replay.parts(replay.replay(replay.apiserver_logs()), flushes * TRICKLE_CHUNK_LINES)
    phases, all_chunks = random.Random(1), []
    for number, lines in enumerate(itertools.islice(shares, sender_count)):
        if whole_records:
            pieces = replay.parts(lines, TRICKLE_CHUNK_LINES)
        else:
            pieces = (lines[at : at + TRICKLE_CHUNK_LINES] for at in range(0, len(lines), TRICKLE_CHUNK_LINES))
        node, phase = Node(f"node-{number}"), phases.random()
        all_chunks.append([node.chunk(piece, (phase + flush) * interval) for flush, piece in enumerate(pieces)])
    return Load(all_chunks)


def warm_up():
    """A little of everything, so that what a program does only once is not counted."""
    log = replay.apiserver_logs()[0].copy(replay.START - timedelta(hours=1), "warm-up")
    return Load([Node("warm-up").full_chunks(list(log.lines()))])
