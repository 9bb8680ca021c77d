"""Faults injected into a real apiserver."""

import contextlib
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.support import wait_for

WEBHOOK = "policy.example.com"
_WORKLOADS = (
    ("configmaps", "inventory-operator/v1.4.2"),
    ("secrets", "release-tool/v3.2.0"),
    ("configmaps", "settings-sync/v0.9.1"),
)
_BETWEEN_FAULTS = 8
# Each of a noisy client's writes holds a seat for as long as the webhook takes, which is too short to be slow.
# With 18 at a time on three seats, a request waits for about a second.
_FLOOD_CONNECTIONS, _FLOOD_WEBHOOK_SECONDS = 18, 0.2


def _lifecycle(cluster, name, resource, agent, reads, pause):
    """The audit ids of one object's requests."""
    path, headers = f"/api/v1/namespaces/default/{resource}", {"User-Agent": agent}
    body = {"metadata": {"name": name}}
    calls = [("POST", path, body), ("PATCH", f"{path}/{name}", {"metadata": {"labels": {"seen": "yes"}}})]
    calls += [("GET", f"{path}/{name}", None), ("GET", path, None)] if reads else [("PUT", f"{path}/{name}", body)]
    return [cluster.call(*call, headers, pause).audit_id for call in calls]


def run_faults(cluster, faults):
    """Each fault is a cause and a delay. Returns the true cause of each request, by audit id."""
    cluster.add_webhook(WEBHOOK, ["configmaps", "secrets"])
    causes = {}
    for round_number, (cause, delay) in enumerate(faults):
        time.sleep(_BETWEEN_FAULTS)
        cluster.link.delay, cluster.webhook.delay = delay * (cause == "etcd"), delay * (cause == "webhook")
        with ThreadPoolExecutor() as pool:
            work = [
                pool.submit(
                    _lifecycle, cluster, f"app-{round_number}-{at}", *each, cause == "etcd", delay * (cause == "client")
                )
                for at, each in enumerate(_WORKLOADS[:1] if cause == "client" else _WORKLOADS)
            ]
            causes |= {audit_id: cause for done in work for audit_id in done.result()}
        cluster.link.delay = cluster.webhook.delay = 0
    time.sleep(2)
    return causes


@contextlib.contextmanager
def repeating(actions, pause=0):
    """Calls each action again and again, in a thread of its own, with a count of its calls."""
    stop = threading.Event()

    def repeat(action):
        for count in itertools.count():
            action(count)
            if stop.wait(pause):
                return

    with ThreadPoolExecutor(len(actions)) as pool:
        work = [pool.submit(repeat, action) for action in actions]
        try:
            yield
        finally:
            stop.set()
    for each in work:
        each.result()


@contextlib.contextmanager
def noisy_client(cluster, user, namespace):
    """The user fills the seats and the queue of the namespace's small priority level. It needs the webhook."""

    def write(_):
        body = {"metadata": {"generateName": "snapshot-"}}
        cluster.call("POST", f"/api/v1/namespaces/{namespace}/configmaps", body, user=user)

    calls_before, cluster.webhook.delay = cluster.webhook.calls, _FLOOD_WEBHOOK_SECONDS
    with repeating([write] * _FLOOD_CONNECTIONS):
        wait_for(lambda: cluster.webhook.calls - calls_before >= _FLOOD_CONNECTIONS)
        yield
    cluster.webhook.delay = 0
