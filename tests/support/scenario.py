"""Faults injected into a real apiserver in turn. Run as a module, it records the demo's sample."""

import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support import SAMPLE
from tests.support.cluster import Cluster

WEBHOOK = "policy.example.com"
_WORKLOADS = (
    ("configmaps", "inventory-operator/v1.4.2"),
    ("secrets", "release-tool/v3.2.0"),
    ("configmaps", "settings-sync/v0.9.1"),
)
_BETWEEN_FAULTS = 8


def _lifecycle(cluster, name, resource, agent, reads, pause):
    """The audit ids of one object's requests."""
    path, headers = f"/api/v1/namespaces/default/{resource}", {"User-Agent": agent}
    body = {"metadata": {"name": name}}
    calls = [("POST", path, body), ("PATCH", f"{path}/{name}", {"metadata": {"labels": {"seen": "yes"}}})]
    calls += [("GET", f"{path}/{name}", None), ("GET", path, None)] if reads else [("PUT", f"{path}/{name}", body)]
    return [cluster.call(*call, headers, pause)[2] for call in calls]


def run_faults(cluster, faults):
    """Each fault is a cause and a delay. Returns the true cause of each request, by audit id."""
    cluster.add_webhook(WEBHOOK, ["configmaps", "secrets"])
    causes = {}
    for round_number, (cause, delay) in enumerate(faults):
        time.sleep(_BETWEEN_FAULTS)
        cluster.etcd_delay, cluster.webhook_delay = delay * (cause == "etcd"), delay * (cause == "webhook")
        with ThreadPoolExecutor() as pool:
            work = [
                pool.submit(
                    _lifecycle, cluster, f"app-{round_number}-{at}", *each, cause == "etcd", delay * (cause == "client")
                )
                for at, each in enumerate(_WORKLOADS[:1] if cause == "client" else _WORKLOADS)
            ]
            causes |= {audit_id: cause for done in work for audit_id in done.result()}
        cluster.etcd_delay = cluster.webhook_delay = 0
    time.sleep(2)
    return causes


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as lab:
        run_faults(lab, [("etcd", 0.7), ("webhook", 1.3), ("client", 0.9), ("etcd", 1.1)])
        shutil.copy(lab.log_path, SAMPLE)
