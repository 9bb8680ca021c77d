"""The report and the status page in a real browser, and the metrics before promtool."""

import json
import re
import subprocess

import pytest

from otelk8s.gateway.catalog import METRICS, prometheus_name
from tests.support import ROOT, SAMPLE, logs, senders
from tests.support.browser import browser_page
from tests.support.peers import program
from tests.support.process import otelk8s

HOSTILE = "</script><img/src=x/onerror=alert(1)><script>alert(2)</script>[bold]"
HOSTILE_LOG = [
    *logs.block(
        1,
        logs.START,
        900,
        [
            f'["Call mutating webhook" webhook:{HOSTILE} {{ms}}ms ({{start}})',
            f'---"Failed" err:{HOSTILE} {{ms}}ms ({{end}})]',
        ],
        fields=f"resource:{HOSTILE},url:/{HOSTILE},user-agent:{HOSTILE},verb:GET",
    ),
    logs.header(logs.START, "E") + HOSTILE,
]
MONITORING = ROOT / "config" / "monitoring"


def opened(page, url):
    page.goto(url)
    page.wait_for_selector("body[data-ready]")


@pytest.fixture
def report(tmp_path):
    otelk8s("report", SAMPLE, "--html", tmp_path / "report.html", "--jaeger-url", "https://jaeger.example.com/")
    return (tmp_path / "report.html").as_uri()


def test_the_report_by_keyboard(report):
    with browser_page() as page:
        opened(page, report)
        assert page.inner_text("h1").startswith("etcd stalls")
        for key in ("Tab", "Tab", "Enter", "Tab", "Enter"):  # the second incident, then its requests
            page.keyboard.press(key)
        assert page.inner_text("#count").startswith("9 of 36 requests from")
        page.keyboard.press("Enter")
        page.wait_for_selector(".request[open] .bar")
        assert "waiting for the webhook" in page.inner_text(".request[open]")
        assert page.inner_text(".request[open] pre").endswith("END")
        assert re.fullmatch(
            r"https://jaeger.example.com/trace/[0-9a-f]{32}", page.get_attribute(".request[open] a", "href")
        )
        page.click("#all-times")
        page.fill("#search", "SECRETS release-tool")
        page.select_option("#cause", "etcd")
        assert (page.inner_text("#count"), page.locator(".request").count()) == ("8 of 36 requests", 8)


@pytest.mark.parametrize("width", [360, 1280])
def test_the_report_fits_the_screen_in_light_and_dark(report, width):
    with browser_page(viewport={"width": width, "height": 800}) as page:
        opened(page, report)
        page.click(".request summary")
        page.wait_for_selector(".request[open] .bar")
        backgrounds = set()
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert len(backgrounds) == 2


def test_markup_in_a_log_stays_text(tmp_path, serve, backend):
    otelk8s("report", "--html", tmp_path / "report.html", "--cluster", HOSTILE, stdin="\n".join(HOSTILE_LOG).encode())
    senders.send(serve.forward, senders.chunk(logs.with_stamps(HOSTILE_LOG), metadata=senders.kubernetes(HOSTILE)))
    backend.wait(2)
    with browser_page(bypass_csp=True) as page:  # so that escaping alone is on trial
        for url in ((tmp_path / "report.html").as_uri(), f"http://127.0.0.1:{serve.admin}/"):
            opened(page, url)
            page.click(".request summary")
            page.wait_for_selector(".request[open] .bar")
            assert page.inner_text("main").count(HOSTILE) > 8
            assert (page.locator("img").count(), page.locator("main script").count()) == (0, 0)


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
