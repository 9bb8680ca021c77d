"""Real ends, causes and incidents."""

from datetime import timedelta

import pytest

from otelk8s.analysis.findings import Findings
from otelk8s.report.facts import Filters, gather
from tests.support.logs import ETCD_WAIT, START, block, header
from tests.support.reading import convert, outputs_of, pipeline_of

END = START.replace(second=12)  # blocks of 2 s start at :10
WEBHOOK = '["Call validating webhook" webhook:policy.example.com {ms}ms ({start})]'
FAILED = (
    'Failed calling webhook, failing open a.example.com: failed calling webhook "a.example.com": connection refused'
)
ETCD_CLIENT = '{{"level":"warn","ts":"{}","msg":"retrying of unary invoker failed","error":"code = DeadlineExceeded"}}'


def step(name, fields=""):
    return f'---"{name}" {fields}{{ms}}ms ({{end}})'


@pytest.mark.parametrize(
    ("items", "end_ms"),
    [
        (['["Create etcd3" 2000ms ({start})', '---"Txn call succeeded" 700ms (09:26:10.700)]'], 700),
        (['["cacher.Get" 2000ms ({start})]', '---"Object deleted from database" 1400ms ({end})'], 600),
        (['["cacher.Get" 2000ms ({start})]', '["SerializeObject" 1200ms (09:26:10.800)]'], 800),
        (['["GuaranteedUpdate etcd3" 2000ms ({start})]', WEBHOOK, '---"About to apply patch" 1ms ({start})'], 2000),
        (['["Create etcd3" 2000ms ({start})', '---"TransformToStorage succeeded" 0ms ({start})]'], 2000),
        (['["Create etcd3" 2500ms ({start})', '---"Txn call failed" 2400ms (09:26:12.400)]'], 2000),
    ],
    ids=["own last step", "next step", "next sibling", "overlapping items", "before the slow call", "the parent wins"],
)
def test_a_nested_traces_real_end(items, end_ms):
    root, child, *_ = convert(block(1, END, 2000, items)).spans
    assert (child.end - root.start) // 10**6 == end_ms


@pytest.mark.parametrize(
    ("op", "fields", "items", "cause"),
    [
        ("Update", None, ETCD_WAIT, "etcd"),
        (
            "Update",
            None,
            [ETCD_WAIT[0], step("About to Encode") + "]", WEBHOOK, step("Object stored in database")],
            "webhook",
        ),
        ("Create", None, [step("limitedReadBody succeeded")], "client"),
        ("Create", None, [step("Write to database call succeeded")], "unknown"),
        ("Create", None, [step("Write to database call failed", "err:etcdserver: request timed out ")], "etcd"),
        ("Create", None, ['["Create etcd3" {ms}ms ({start})', step("TransformToStorage succeeded") + "]"], "kms"),
        ("Delete", None, [step("Object deleted from database")], "etcd"),
        ("Delete", "url:/api/v1/pods/a", [step("Object deleted from database")], "unknown"),
        ("List", None, ['["cacher list" {ms}ms ({start})', step("watchCache fresh enough") + "]"], "cache"),
        ("List", None, [step("Writing http response done")], "response"),
        (
            "List",
            None,
            ['["SerializeObject" {ms}ms ({start})', step("About to start writing response") + "]"],
            "serialization",
        ),
        ("List", "api-version:v1,url:/api/v1/pods,verb:LIST", [], "response"),
        ("List", "url:/api/v1/pods", [], "unknown"),
        ("Get", None, [], "unknown"),
        ("Get", None, ['---"About to write a response" 900ms ({end})'], "unknown"),
    ],
)
def test_the_cause(op, fields, items, cause):
    assert convert(block(1, END, 2000, items, op, fields)).roots[0].attributes["otelk8s.cause"] == cause


def at(seconds):
    return START + timedelta(seconds=seconds)


def facts_of(lines, filters=None):
    findings = Findings()
    for output in outputs_of(lines, pipeline_of(year=2025)):
        for source, records in output.records.items():
            findings.add(source, records)
    return gather(findings, filters or Filters())


def incidents_of(lines):
    return [(each["cause"], each["requests"]) for each in facts_of(lines).incidents]


def test_requests_close_in_time_with_one_cause_are_one_incident():
    lines = [line for second in (0, 1, 4, 30, 60) for line in block(second, at(second), 900, ETCD_WAIT)]
    lines += block(99, at(60), 900, [WEBHOOK]) + block(98, at(60), 600)
    assert incidents_of(lines) == [("etcd", 3), ("etcd", 1), ("etcd", 1), ("webhook", 1)]
    assert facts_of(lines).verdict[0].startswith("Recurring etcd stalls: 3 incidents, 5 of 7 slow requests")


def test_a_response_joins_the_client_incident_that_it_overlaps():
    response = [step("Writing http response done")]
    lines = (
        block(1, at(0), 900, [step("limitedReadBody succeeded")])
        + block(2, at(0.5), 900, response)
        + block(3, at(60), 900, response)
    )
    assert incidents_of(lines) == [("client", 2), ("response", 1)]


def test_a_request_that_prints_several_blocks_is_counted_once():
    inner = block(1, at(0), 890, [step("Transaction committed")], "GuaranteedUpdate etcd3", "type:*core.Pod")
    assert incidents_of(
        inner + block(2, at(0.001), 900, [step("Object stored in database")], fields="url:/api/v1/pods/a")
    ) == [("etcd", 1)]


def test_records_alone_can_make_an_incident():
    (incident,) = facts_of([header(at(second), "W") + FAILED for second in (0, 20, 40)]).incidents
    assert (incident["cause"], incident["detail"], incident["duration_ms"]) == ("webhook", "a.example.com", 40_000)


def test_etcd_client_timeouts_beside_a_slow_webhook_do_not_blame_etcd():
    errors = [ETCD_CLIENT.format(at(0).isoformat())] * 4
    assert incidents_of([header(at(0)) + "text", *errors]) == [("etcd", 0)]
    assert incidents_of([*block(1, at(0), 900, [WEBHOOK]), *errors]) == [("webhook", 1)]


def test_start_up_chatter_is_no_incident_and_a_second_start_is():
    start = [
        header(at(0)) + "Version: v1.30.1",
        header(at(1), "W") + "grpc: addrConn.createTransport failed: connection refused",
    ]
    assert incidents_of(start) == []
    assert incidents_of([*start, header(at(300)) + "Version: v1.30.1"]) == [("restart", 0)]


def test_an_incident_says_how_many_nodes_it_hit():
    def on(node, lines):
        return [f"[pod/api-{node}/kube-apiserver] {line}" for line in lines]

    lines = on(1, block(1, at(0), 900, ETCD_WAIT) + block(2, at(60), 900, ETCD_WAIT)) + on(
        2, block(3, at(60), 900, ETCD_WAIT)
    )
    assert [(each["spread"], each["nodes"]) for each in facts_of(lines).incidents] == [
        ("one of 2 nodes", ["api-1"]),
        ("all 2 nodes", ["api-1", "api-2"]),
    ]


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        (["Version: v1.32.0"], "add --v=2"),
        (['FLAG: --v="1"', "Version: v1.32.0"], "it runs at --v=1"),
        (['FLAG: --v="2"', "Version: v1.32.0"], "no request took over 500 ms"),
        (["Version: v1.28.0"], "at any verbosity"),
        (["anything"], "Either no request"),
    ],
)
def test_a_log_with_no_blocks_says_why(messages, words):
    assert words in facts_of([header(START) + message for message in messages]).verdict[0]
