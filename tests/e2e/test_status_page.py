"""The status page of a running process, in a real browser that is never reloaded."""

import contextlib
import itertools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field

import msgpack
import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from playwright.sync_api import expect

from tests.support import logs, senders
from tests.support.backend import Answer, Backend
from tests.support.browser import chromium, load, new_tab, overflow
from tests.support.faults import SmallDisk
from tests.support.markup import HOSTILE, HOSTILE_LOG
from tests.support.process import Serve
from tests.support.reports import at

KEPT, NOT_KEPT, NOT_KNOWN = "The data is kept.", "The data is not kept.", "Data may be missing."
PARTLY = ExportLogsServiceResponse(partial_success={"rejected_log_records": 1, "error_message": "too old"})

_numbers = itertools.count(1)


def send_stall(serve, seconds=0, blocks=1, cluster=""):
    """Slow writes to etcd, from an apiserver's pod."""
    lines = [line for _ in range(blocks) for line in logs.block(next(_numbers), at(seconds), 900, logs.ETCD_WAIT)]
    entries = senders.entries(logs.with_stamps(lines))
    for _, record in entries if cluster else ():
        record["k8s.cluster.name"] = cluster
    return senders.send(serve.forward, msgpack.packb([senders.TAG, entries, {"chunk": str(next(_numbers))}]))


@contextlib.contextmanager
def answering(backend, answer):
    backend.answer = lambda _: answer
    yield
    backend.answer = lambda _: None


@contextlib.contextmanager
def stopped(backend):
    backend.stop()
    yield
    backend.start()


def send_junk(serve):
    senders.send(serve.forward, b"junk")


def send_much(serve):
    for _ in range(3):
        send_stall(serve, blocks=30)


@dataclass
class Fault:
    """`during` is given the backend, the disk and the process. `reason` and `fate` are what the page must then say."""

    reason: str
    fate: str
    during: Callable = lambda *_: contextlib.nullcontext()
    provoke: Callable = send_stall
    config: dict = field(default_factory=dict)


FAULTS = {
    "unreachable": Fault("exporter default", KEPT, lambda backend, *_: stopped(backend)),
    "denied": Fault("401", KEPT, lambda backend, *_: answering(backend, Answer(401, retry_after=1))),
    "dead letters": Fault("set aside", KEPT, lambda backend, *_: answering(backend, Answer(400))),
    "refused, with no dead letters": Fault(
        "400", NOT_KEPT, lambda backend, *_: answering(backend, Answer(400)), config={"queue": {"kind": "memory"}}
    ),
    "partial success": Fault(
        "too old", NOT_KEPT, lambda backend, *_: answering(backend, Answer(body=PARTLY.SerializeToString()))
    ),
    "dropped when full": Fault(
        "oldest data is dropped",
        NOT_KEPT,
        lambda backend, *_: stopped(backend),
        send_much,
        {"queue": {"max_bytes": 20_000, "when_full": "drop_oldest"}},
    ),
    "full queue": Fault(
        "queue is full", KEPT, lambda backend, *_: stopped(backend), send_much, {"queue": {"max_bytes": 5000}}
    ),
    "full disk": Fault(
        "state directory", KEPT, lambda _, disk, serve: disk.full(serve), lambda serve: send_stall(serve, blocks=2000)
    ),
    "refused input": Fault("refused input from 127.0.0.1", NOT_KEPT, provoke=send_junk),
    "silent source": Fault("gone silent", NOT_KNOWN, provoke=lambda _: None, config={"admin": {"silent_seconds": 6}}),
}


@dataclass
class Trial:
    """One process under one fault, and a tab that has been open since before it."""

    serve: Serve
    tab: object
    fault: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    colour_when_failing: str = ""
    problems: list = field(default_factory=list)
    status: dict = field(default_factory=dict)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def tab(browser, serve):
    with new_tab(browser) as opened:
        load(opened, f"http://127.0.0.1:{serve.admin}/")
        yield opened


def colour_of_state(tab):
    red, green, _ = map(
        int, re.findall(r"\d+", tab.locator("#state").evaluate("(it) => getComputedStyle(it).backgroundColor"))
    )
    return "red" if red > 2 * green else "green" if green > 2 * red else "amber"


@pytest.fixture(scope="class")
def trials(browser, tmp_path_factory):
    """Every fault is begun, seen and ended. They run side by side, since a loss stays on the page for ten seconds."""
    started = {}
    with contextlib.ExitStack() as stack:
        for name, fault in FAULTS.items():
            folder = tmp_path_factory.mktemp("trial")
            backend = stack.enter_context(Backend())
            disk = stack.enter_context(SmallDisk(folder / "disk", 8))
            serve = stack.enter_context(Serve(folder, *backend.flags, config=fault.config, state=disk.path / "state"))
            trial = started[name] = Trial(serve, stack.enter_context(new_tab(browser)))
            load(trial.tab, f"http://127.0.0.1:{serve.admin}/")
            trial.tab.evaluate("window.neverReloaded = true")
            trial.fault.enter_context(fault.during(backend, disk, serve))
            (send_stall if name == "silent source" else fault.provoke)(serve)
        for name, trial in started.items():
            with contextlib.suppress(AssertionError):  # the fault's own test says what the page showed instead
                expect(trial.tab.locator(".problem", has_text=FAULTS[name].reason).first).to_be_visible()
            trial.colour_when_failing = colour_of_state(trial.tab)
            trial.problems = trial.tab.locator(".problem").all_inner_texts()
            trial.status = json.loads(trial.serve.get("/status.json"))
            trial.fault.close()
            send_stall(trial.serve)
        yield started


@pytest.mark.parametrize("name", FAULTS)
class TestEachFault:
    def test_the_page_turns_red_with_the_reason_and_the_datas_fate(self, trials, name):
        fault, trial = FAULTS[name], trials[name]
        assert trial.colour_when_failing == "red"
        assert any(fault.reason in text and fault.fate in text for text in trial.problems), trial.problems

    def test_the_json_says_the_same(self, trials, name):
        fault, status = FAULTS[name], trials[name].status
        kept = {KEPT: True, NOT_KEPT: False, NOT_KNOWN: None}[fault.fate]
        assert status["state"] == "failing"
        assert any(fault.reason in str(each) and each["data_kept"] is kept for each in status["problems"])

    def test_it_turns_green_again_with_no_reload(self, trials, name):
        trial = trials[name]

        def is_green():
            send_stall(trial.serve)
            trial.tab.wait_for_timeout(300)
            return colour_of_state(trial.tab) == "green"

        trial.serve.wait_until(is_green)
        assert trial.tab.evaluate("window.neverReloaded")


def test_new_data_leaves_the_reader_in_place(tab, serve):
    send_stall(serve, blocks=20)
    tab.locator(".request .toggle").nth(15).click()
    tab.click(".records summary")
    before = tab.locator(".records").bounding_box()["y"]
    first_time = tab.inner_text("#as-of")
    for minute in range(1, 4):
        send_stall(serve, seconds=60 * minute, blocks=10)
    expect(tab.locator("#count")).to_have_text("50 requests")
    assert tab.locator(".records").bounding_box()["y"] == pytest.approx(before, abs=1)
    expect(tab.locator(".records[open] summary")).to_be_focused()
    assert tab.inner_text("#as-of") != first_time


def test_the_newest_incident_is_first_by_cluster_as_in_the_json(tab, serve):
    for minute, cluster in enumerate(["east", "west", "east", "west"], 1):
        send_stall(serve, seconds=60 * minute, blocks=minute, cluster=cluster)
    expect(tab.locator("#count")).to_have_text("10 requests")
    expect(tab.locator("#incidents .group")).to_have_text(["Cluster west", "Cluster east"])
    expect(tab.locator(".incident .size")).to_have_text(["4 requests", "2 requests", "3 requests", "1 request"])
    report = json.loads(serve.get("/status.json"))["report"]
    assert [each["requests"] for each in report["incidents"]] == [1, 2, 3, 4]


def test_it_says_when_it_has_lost_contact_and_when_it_has_it_again(tab, serve):
    send_stall(serve)
    expect(tab.locator("#state")).to_have_text("Working")
    serve.kill()
    expect(tab.locator("h1")).to_contain_text("lost contact")
    assert colour_of_state(tab) == "red"
    serve.start()
    expect(tab.locator("h1")).to_contain_text("No records have arrived")


def test_markup_stays_text_and_nothing_overflows_a_phone(browser, serve):
    with new_tab(browser, bypass_csp=True, viewport={"width": 320, "height": 700}) as tab:
        load(tab, f"http://127.0.0.1:{serve.admin}/")
        senders.send(serve.forward, senders.chunk(logs.with_stamps(HOSTILE_LOG), metadata=senders.kubernetes(HOSTILE)))
        send_junk(serve)
        tab.locator(".request .toggle").press("Enter")
        tab.click("#pipeline summary")
        expect(tab.locator("#sources")).to_contain_text(HOSTILE)
        expect(tab.locator(".waterfall")).to_contain_text(HOSTILE)
        expect(tab.locator("img, main script")).to_have_count(0)
        assert overflow(tab) == 0
