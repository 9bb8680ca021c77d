"""`report` on the logs of a real control plane that is broken in one way, at default verbosity."""

import json

import pytest

from tests.support import breakages
from tests.support.process import otelk8s

# How it is broken, the log that shows it, what its incident must have, and a word that the verdict must say.
BREAKAGES = [
    (breakages.expired_client_certificate, "kube-apiserver", {"cause": "auth", "reason": "certificate"}, "certificate"),
    (breakages.expired_etcd_certificate, "kube-apiserver", {"cause": "etcd", "reason": "certificate"}, "certificate"),
    (breakages.full_etcd, "kube-apiserver", {"cause": "etcd", "reason": "quota"}, "quota"),
    (breakages.undecryptable_secrets, "kube-apiserver", {"cause": "kms"}, "decrypt"),
    (breakages.dead_kms_plugin, "kube-apiserver", {"cause": "kms"}, "kms"),
    (breakages.dead_aggregated_api, "kube-apiserver", {"cause": "aggregated_api"}, breakages.AGGREGATED_API),
    (breakages.dead_conversion_webhook, "kube-apiserver", {"cause": "webhook"}, "conversion"),
    (breakages.lost_leader_lease, "kube-scheduler", {"component": "kube-scheduler"}, "lease"),
    (breakages.failed_start, "kube-apiserver", {"cause": "restart"}, "misspelt-policy.yaml"),
]


def report(*paths):
    done = otelk8s("report", "--json", *paths)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("break_it", "program", "incident", "word"), BREAKAGES, ids=[row[0].__name__ for row in BREAKAGES]
)
def test_the_verdict_names_the_fault(tmp_path, break_it, program, incident, word):
    logs = break_it(tmp_path)
    for given in (logs / f"{program}.log", logs):
        found = report(given)
        assert any(incident.items() <= each.items() for each in found["incidents"]), found["incidents"]
        assert word in json.dumps(found["verdict"]).lower()


def test_a_healthy_start_and_stop_is_no_incident(tmp_path):
    logs = breakages.healthy(tmp_path)
    assert report(logs / "kube-apiserver.log", logs / "kube-scheduler.log")["incidents"] == []
    if "latency.k8s.io" in (logs / "audit.log").read_text() or "took too long" in (logs / "etcd.log").read_text():
        pytest.skip("the machine was so busy that the audit log or etcd's log rightly shows slow requests")
    assert report(logs)["incidents"] == []
