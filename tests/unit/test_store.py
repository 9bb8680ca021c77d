"""The state directory."""

import os
import sqlite3

import pytest

from otelk8s.model.batches import Batch
from otelk8s.model.telemetry import Telemetry
from otelk8s.store.database import FORMAT, StoreError
from otelk8s.store.dead_letters import DeadLetters
from otelk8s.store.queue import Store

BODIES = [os.urandom(3000) for _ in range(200)]


def drain(store, signal="logs"):
    bodies = []
    while rows := store.take("a", signal, 50_000):
        bodies += [row.batch.body for row in rows]
        store.replace("a", [row.id for row in rows], [])
    return bodies


@pytest.fixture
def path(tmp_path):
    store = Store(tmp_path, Telemetry())
    store.commit([("a", Batch("logs", 1, body)) for body in BODIES], {"source": b"state"}, ["chunk"])
    store.close()
    return tmp_path / "queue.db"


def test_all_of_a_commit_is_there_after_a_restart(path):
    store = Store(path.parent, Telemetry())
    assert (store.items["a", "logs"], store.saved_states()) == (200, {"source": b"state"})
    assert (store.has_seen("chunk"), store.has_seen("other")) == (True, False)
    assert (drain(store), store.size) == (BODIES, 0)


def test_two_processes_cannot_share_a_store(path):
    first = Store(path.parent, Telemetry())
    with pytest.raises(StoreError, match="another otelk8s"):
        Store(path.parent, Telemetry())
    first.close()


@pytest.mark.parametrize(
    ("damage", "fewest"),
    [
        (lambda data: bytes(100) + data[100:], 200),
        (lambda data: data[:4096].replace(b"CREATE", b"\xffREATE") + data[4096:], 200),
        (lambda data: data[: 100 * 4096] + b"\xff" * 8192 + data[102 * 4096 :], 190),
        (lambda data: data[: 150 * 4096], 100),
        (lambda data: data.replace(BODIES[7][:50], bytes(50)), 199),
        (lambda data: b"not a database" * 999, 0),
    ],
    ids=["header", "schema", "pages", "cut short", "inside a batch", "all"],
)
def test_a_damaged_store_is_salvaged_and_goes_on(path, damage, fewest, caplog):
    path.write_bytes(damage(path.read_bytes()))
    store = Store(path.parent, Telemetry())
    saved = drain(store)
    assert len(saved) >= fewest
    assert set(saved) <= set(BODIES)
    assert "damaged" in caplog.text
    store.commit([("a", Batch("logs", 1, b"new"))], {}, [])
    assert drain(store) == [b"new"]


def test_a_newer_store_is_left_untouched(path, caplog):
    with sqlite3.connect(path) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT + 1}")
    connection.close()
    before = path.read_bytes()
    store = Store(path.parent, Telemetry())
    store.commit([("a", Batch("logs", 1, b"beside"))], {}, [])
    store.close()
    assert drain(Store(path.parent, Telemetry())) == [b"beside"]
    assert path.read_bytes() == before
    assert "newer format" in caplog.text


def test_the_oldest_logs_are_dropped_before_any_trace():
    telemetry = Telemetry()
    store = Store(None, telemetry)
    store.commit(
        [("a", Batch(signal, 3, body)) for signal, body in zip(("traces", "logs", "logs"), BODIES, strict=False)],
        {},
        [],
    )
    store.drop_oldest(1)
    assert (drain(store, "traces"), drain(store)) == (BODIES[:1], BODIES[2:3])
    assert telemetry.counts["dropped", "a", "logs", "queue_full"] == 3


def test_dead_letters_are_bounded_and_outlive_a_torn_write(tmp_path):
    letters = DeadLetters(tmp_path, 10_000)
    letters.path.write_bytes(b'{"time":"cut of')
    assert [letters.add("a", Batch("logs", 1, body), "why") for body in BODIES[:3]] == [True, True, False]
    with letters.claim() as claimed:
        assert claimed.pop(0).batch.body == BODIES[0]
    with letters.claim() as claimed:
        assert [letter.batch.body for letter in claimed] == BODIES[1:2]
