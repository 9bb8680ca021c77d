"""The metrics, the alerts and the dashboard before promtool."""

import json
import re
import subprocess

from otelk8s.gateway.catalog import METRICS, prometheus_name
from tests.support import ROOT, logs, senders
from tests.support.markup import HOSTILE, HOSTILE_LOG
from tests.support.peers import program

MONITORING = ROOT / "config" / "monitoring"


def test_promtool_accepts_the_metrics(serve, backend):
    senders.send(
        serve.forward,
        senders.chunk(logs.with_stamps(logs.LOG + HOSTILE_LOG), metadata=senders.kubernetes('a"\n' + HOSTILE)),
    )
    senders.send(serve.forward, b"junk")
    backend.wait(5)
    subprocess.run([program("promtool"), "check", "metrics"], input=serve.get("/metrics").encode(), check=True)


def test_the_rules_pass_their_tests_and_the_dashboards_queries_parse(tmp_path):
    subprocess.run([program("promtool"), "test", "rules", "alerts.test.yaml"], cwd=MONITORING, check=True)
    dashboard = (MONITORING / "dashboard.json").read_text()
    queries = [
        target["expr"].replace("$__rate_interval", "5m")
        for panel in json.loads(dashboard)["panels"]
        for target in panel["targets"]
    ]
    rules = {
        "groups": [
            {"name": "panels", "rules": [{"record": f"panel_{at}", "expr": query} for at, query in enumerate(queries)]}
        ]
    }
    (tmp_path / "rules.yaml").write_text(json.dumps(rules))
    subprocess.run([program("promtool"), "check", "rules", tmp_path / "rules.yaml"], check=True)
    used = re.findall(r"otelk8s_\w+", dashboard + (MONITORING / "alerts.yaml").read_text())
    assert {re.sub("_(bucket|count)$", "", name) for name in used} <= set(map(prometheus_name, METRICS))
