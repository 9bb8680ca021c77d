"""The short, seeded form of `make bench BENCH=faults`."""

import pytest

from tests.support import senders
from tests.support.faults import Ledger, Load, SmallDisk, Storm, losses
from tests.support.process import Serve

KILLS = 10


def test_no_acknowledged_record_is_lost(tmp_path):
    load = Load(seed=2, lines=150_000)
    with (
        Ledger() as ledger,
        SmallDisk(tmp_path / "disk", 100) as disk,
        Serve(tmp_path, *ledger.flags, state=disk.path) as serve,
    ):
        storm = Storm(serve, serve.forward, ledger, disk)
        storm.run(load, KILLS, seed=2)
        serve.wait_until_idle(120)
    assert storm.refusals_on_a_full_disk
    assert set(losses(load, ledger).values()) == {0}
    assert ledger.repeated_requests <= KILLS


def test_a_queue_that_fills_its_disk_drains_by_itself(tmp_path):
    load, ledger = Load(seed=3, lines=60_000), Ledger()
    with SmallDisk(tmp_path / "disk", 8) as disk, Serve(tmp_path, *ledger.flags, state=disk.path) as serve:
        if not disk.is_real:
            pytest.skip("this user may not mount a small file system")
        left = list(load.chunks)
        while senders.send(serve.forward, left[0]):
            left.pop(0)
        with ledger:
            for chunk in left:
                serve.wait_until(lambda chunk=chunk: senders.send(serve.forward, chunk))
            serve.wait_until_idle()
    assert set(losses(load, ledger).values()) == {0}
