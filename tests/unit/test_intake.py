"""The intake and the processor: what an ack means."""

import asyncio
import contextlib
import sqlite3
from pathlib import Path

import pytest

from otelk8s.model.limits import Busy
from otelk8s.model.records import Chunk
from otelk8s.model.sources import Source
from tests.support import logs
from tests.support.commit_path import CommitPath, in_a_loop
from tests.support.reading import run_of

BLOCK = "\n".join(logs.UPDATE).partition("] ")[2]  # a log's body is without the klog header


@contextlib.contextmanager
def full_disk(store):
    def refuse(*_):
        raise Busy("the disk is full")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store, "commit", refuse)
        yield


@in_a_loop
async def test_what_was_acknowledged_outlives_a_kill(tmp_path):
    async with CommitPath(tmp_path) as killed:
        await killed.send(logs.LOG)
    async with CommitPath(tmp_path) as path:
        assert len((await path.finish()).logs) == 3


@in_a_loop
async def test_half_a_block_is_finished_after_a_kill(tmp_path):
    async with CommitPath(tmp_path) as killed:
        await killed.send(logs.UPDATE[:3])
    async with CommitPath(tmp_path) as path:
        await path.intake.submit("forward", [Chunk([run_of(list(logs.with_stamps(logs.UPDATE))[3:])])], 0)
        assert (await path.finish()).bodies == [BLOCK]


@in_a_loop
async def test_half_a_block_that_the_first_release_stored_is_finished(tmp_path):
    """The dump was written by the release that began the format. It is never made again."""
    with contextlib.closing(sqlite3.connect(tmp_path / "queue.db")) as connection:
        connection.executescript((Path(__file__).parent / "store-format-1.sql").read_text())
    source = Source(
        node="node-1", namespace="kube-system", pod="kube-apiserver-node-1", container="kube-apiserver", stream="stderr"
    )
    async with CommitPath(tmp_path) as path:
        await path.intake.submit("forward", [Chunk([run_of(list(logs.with_stamps(logs.LOG))[4:7], source)])], 0)
        output = await path.finish()
    assert output.bodies == ["allocated clusterIPs", BLOCK]
    assert [span.name for span in output.roots] == ["Update secrets"]


@in_a_loop
async def test_a_chunk_that_is_sent_again_is_processed_once(tmp_path):
    async with CommitPath(tmp_path) as killed:
        await asyncio.gather(killed.send(logs.LOG, chunk_id="a"), killed.send(logs.LOG, chunk_id="a"))
    async with CommitPath(tmp_path) as path:
        await path.send(logs.LOG, chunk_id="a")
        assert len((await path.finish()).logs) == 3
        assert path.telemetry.counts["records.ignored", "resent"] == len(logs.LOG)


@in_a_loop
async def test_a_chunk_that_could_not_be_stored_leaves_no_trace():
    async with CommitPath() as path:
        with full_disk(path.store), pytest.raises(Busy):
            await path.send([logs.BEFORE, *logs.UPDATE[:3]], chunk_id="a")
        assert path.telemetry.total("records.received") == 0
        await path.send(logs.LOG, chunk_id="a")
        assert len((await path.finish()).logs) == 3


@in_a_loop
async def test_a_full_queue_pushes_back_until_it_has_drained():
    async with CommitPath(queue={"max_bytes": 100}) as path:
        await path.send(logs.LOG)
        with pytest.raises(Busy, match="the queue is full"):
            await path.send(logs.LOG, "other")
        assert "input" in path.telemetry.problems
        await path.drain()
        await path.send(logs.LOG, "other")
        assert not path.telemetry.problems


@in_a_loop
async def test_drop_oldest_never_pushes_back():
    async with CommitPath(queue={"max_bytes": 100, "when_full": "drop_oldest"}) as path:
        await path.send(logs.LOG)
        await path.send(logs.LOG, "other")
        assert path.telemetry.counts["dropped", "default", "traces", "queue_full"] == 2


@in_a_loop
async def test_a_held_block_goes_out_with_no_further_input():
    async with CommitPath(hold_seconds=0.05) as path:
        await path.send(logs.UPDATE[:3])
        async with asyncio.timeout(30):
            while not (output := await path.drain()).logs:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
    assert output.bodies[0].splitlines() == BLOCK.splitlines()[:3]
