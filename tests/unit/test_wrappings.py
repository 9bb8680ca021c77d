"""One log, in every form that it reaches an operator in."""

import csv
import gzip
import io
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otelk8s.files.decoding import Unreadable
from tests.support import logs
from tests.support.reading import NOW, assembler_of, convert, encode, read, run_of

LINES = [logs.BEFORE, *logs.UPDATE, logs.AFTER, "goroutine 7 [running]:", "\tmain.go:3 +0x1"]
STAMPED = list(logs.with_stamps(LINES))
TEXT = "\n".join(LINES) + "\n"
STREAM = "kube-apiserver-" + "0f" * 16
AKS = "/SUBSCRIPTIONS/0/RESOURCEGROUPS/G/PROVIDERS/MICROSOFT.CONTAINERSERVICE/MANAGEDCLUSTERS/PROD"


def each(form):
    return [form(logs.rfc3339(instant), line) for instant, line in STAMPED]


def json_lines(documents):
    return [json.dumps(document) for document in documents]


def halves(line):
    return line[:20], line[20:]


EKS_EVENTS = [{"timestamp": instant // 10**9 * 1000, "message": line} for instant, line in STAMPED]
EKS_BATCH = {"logGroup": "/aws/eks/prod/cluster", "logStream": STREAM, "logEvents": EKS_EVENTS}
AKS_RECORDS = each(
    lambda time, line: {
        "time": time,
        "resourceId": AKS,
        "category": "kube-apiserver",
        "properties": {"log": line + "\n", "pod": "api-1"},
    }
)
AKS_ROWS = each(lambda time, line: {"TimeGenerated": time, "Message": line, "PodName": "api-1", "_ResourceId": AKS})
GKE_RESOURCE = {"labels": {"cluster_name": "prod", "component_name": "apiserver"}}
GKE_ENTRIES = each(
    lambda time, line: {"insertId": "a", "timestamp": time, "jsonPayload": {"message": line}, "resource": GKE_RESOURCE}
)
OTLP_GROUP = {
    "resource": {"attributes": [{"key": "k8s.pod.name", "value": {"stringValue": "api-1"}}]},
    "scopeLogs": [{"logRecords": [{"body": {"stringValue": line}} for line in LINES]}],
}
POD = {"k8s.pod.name": "api-1"}
PROD = {"k8s.cluster.name": "prod", "service.name": "kube-apiserver"}

LINE_FORMS = {
    "cri": (each(lambda time, line: f"{time} stderr F {line}"), {}),
    "cri, partial": (
        [
            f"{logs.rfc3339(at)} stderr {tag} {part}"
            for at, line in STAMPED
            for tag, part in zip("PF", halves(line), strict=True)
        ],
        {},
    ),
    "docker": (json_lines(each(lambda time, line: {"log": line + "\n", "stream": "stderr", "time": time})), {}),
    "docker, split": (
        json_lines(
            {"log": part, "stream": "stderr", "time": logs.rfc3339(at)}
            for at, line in STAMPED
            for part in halves(line + "\n")
            if part
        ),
        {},
    ),
    "docker's keys, no newlines": (
        json_lines(each(lambda time, line: {"log": line, "stream": "stderr", "time": time})),
        {},
    ),
    "timestamps": (each(lambda time, line: f"{time} {line}"), {}),
    "prefix and timestamps": (each(lambda time, line: f"[pod/api-1/kube-apiserver] {time} {line}"), POD),
    "journald": (
        each(lambda _, line: f"Mar 14 09:26:54 node-1 k3s[81]: {line}"),
        {"k8s.node.name": "node-1", "service.name": "k3s"},
    ),
    "syslog": (each(lambda time, line: f"{time} node-1 kubelet[81]: {line}"), {"k8s.node.name": "node-1"}),
    "syslog 5424": (each(lambda time, line: f"<30>1 {time} node-1 kubelet 81 - - {line}"), {"service.name": "kubelet"}),
    "journald json": (
        json_lines(
            {"MESSAGE": line, "_HOSTNAME": "n", "__REALTIME_TIMESTAMP": str(at // 1000)} for at, line in STAMPED
        ),
        {"k8s.node.name": "n"},
    ),
    "logfmt under journald": (
        each(lambda _, line: f"Mar 14 09:26:54 n k0s[1]: level=info msg={json.dumps(line)} component=api"),
        {"service.name": "api"},
    ),
    "stern": (each(lambda _, line: f"api-1 kube-apiserver {line}"), POD),
    "compose": (each(lambda _, line: f"server-1  | {line}"), {}),
    "indented": (each(lambda _, line: f"    {line}"), {}),
    "quoted": (each(lambda _, line: f"> {line}"), {}),
    "grep -n": ([f"api.log:{number + 95}:{line}" for number, line in enumerate(LINES)], {}),
    "an unknown prefix": ([f"job#{number + 8} [x] :: {line}" for number, line in enumerate(LINES)], {}),
    "colour": (each(lambda _, line: line.replace("Trace", "\x1b[01;31m\x1b[KTrace\x1b[m\x1b[K")), {}),
    "unknown json": (json_lines(each(lambda time, line: {"time": time, "content": line, "extra": 1})), {}),
    "cri around json around cri": (
        each(lambda time, line: f"{time} stdout F {json.dumps({'log': f'{time} stderr F {line}', 'labels': {}})}"),
        {},
    ),
    "aws logs tail": (each(lambda time, line: f"{time} {STREAM} {line}"), {"service.instance.id": STREAM}),
    "no-break spaces": ([line.replace(" ", "\xa0") for line in LINES[:-2]] + LINES[-2:], {}),
    "rsyslog's escapes": ([logs.BEFORE, "#012".join(logs.UPDATE), *LINES[-3:]], {}),
    "journald, a record in one entry": (
        [f"Mar 14 09:26:54 n k3s[1]: {line}" if line[0] in "IE" else " " * 26 + line for line in LINES[:-2]]
        + LINES[-2:],
        {"k8s.node.name": "n"},
    ),
    "otlp json": ([json.dumps({"resourceLogs": [OTLP_GROUP]})], POD),
    "eks batch": ([json.dumps(EKS_BATCH)], PROD),
    "aks batch": ([json.dumps({"records": AKS_RECORDS})], PROD | POD),
    "aks rows, newest first": ([json.dumps(AKS_ROWS[::-1])], PROD | POD),
    "gke lines": (json_lines(GKE_ENTRIES), PROD),
    "loki": (
        [
            json.dumps(
                {
                    "data": {
                        "result": [
                            {"stream": {"pod": "api-1"}, "values": [[str(at), line] for at, line in STAMPED[::-1]]}
                        ]
                    }
                }
            )
        ],
        POD,
    ),
}


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


INSIGHTS = [
    [{"field": "@timestamp", "value": "2025-03-14 09:26:54.000"}, {"field": "@message", "value": line}]
    for line in LINES[::-1]
]
FILE_FORMS = {
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "bom": b"\xef\xbb\xbf" + TEXT.encode(),
    "powershell": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "gzip, two members": gzip.compress(TEXT[:300].encode()) + gzip.compress(TEXT[300:].encode()),
    "blank lines after": TEXT + "\n   \n",
    "newest first": LINES[::-1],
    "whole seconds, newest first": json_lines({"logStreamName": STREAM} | event for event in EKS_EVENTS[::-1]),
    "gcloud": json.dumps(GKE_ENTRIES[::-1], indent=2),
    "aws cli": json.dumps({"events": [{"logStreamName": STREAM} | event for event in EKS_EVENTS]}, indent=4),
    "firehose": gzip.compress(
        "".join(json.dumps(EKS_BATCH | {"logEvents": part}) for part in (EKS_EVENTS[:3], EKS_EVENTS[3:])).encode()
    ),
    "insights": json.dumps({"results": INSIGHTS, "status": "Complete"}, indent=1),
    "log analytics": json.dumps(
        {
            "tables": [
                {"columns": [{"name": key} for key in AKS_ROWS[0]], "rows": [list(row.values()) for row in AKS_ROWS]}
            ]
        }
    ),
    "csv": as_csv(AKS_ROWS[::-1]),
}

EXPECTED = convert(LINES)


def assert_same(output, resource=None):
    assert output.span_facts() == EXPECTED.span_facts()
    assert output.log_facts() == EXPECTED.log_facts()
    for item in (*output.spans, *output.logs):
        assert (resource or {}).items() <= item.resource.items()


@pytest.mark.parametrize("form", LINE_FORMS)
def test_a_wrapping_in_a_file(form):
    assert_same(convert(LINE_FORMS[form][0]), LINE_FORMS[form][1])


@pytest.mark.parametrize("size", [1, 100], ids=["a line a chunk", "one chunk"])
@pytest.mark.parametrize("form", LINE_FORMS)
def test_a_wrapping_inside_shipped_records(form, size):
    lines, resource = LINE_FORMS[form]
    assembler = assembler_of()
    runs = [run_of([(0, line) for line in lines[at : at + size]]) for at in range(0, len(lines), size)]
    records = [record for run in runs for record in assembler.feed(run, 0, NOW)]
    assert_same(encode(records + assembler.expire(math.inf)), resource)


@pytest.mark.parametrize("form", FILE_FORMS)
def test_a_form_of_file(form):
    assert_same(convert(FILE_FORMS[form]))


@pytest.mark.parametrize("form", ["cri", "timestamps", "journald", None])
def test_newlines_turned_into_spaces(form):
    lines = (LINE_FORMS[form][0] if form else LINES)[:-2]
    flat, whole = convert(" ".join(lines)), convert(lines)
    assert (flat.span_facts(), flat.log_facts()) == (whole.span_facts(), whole.log_facts())


def test_a_prompt_above_is_a_record_of_its_own():
    for form in (TEXT, FILE_FORMS["gcloud"]):
        output = convert("$ get logs\n" + form)
        assert all(log.time for log in output.logs)
        assert sorted(output.bodies) == sorted(["$ get logs", *EXPECTED.bodies])


def test_json_logging_format():
    text = "\n".join(logs.UPDATE).partition("] ")[2]
    documents = [
        {"ts": 1741944414216.57, "caller": "trace/trace.go:236", "msg": text, "v": 0},
        {"ts": 1741944415000.0, "caller": "a/b.go:7", "msg": "Failed", "err": "no", "pod": {"name": "web"}, "n": 2},
    ]
    output = convert(json_lines(documents))
    assert output.span_facts() == EXPECTED.span_facts()
    assert output.logs[0].time == EXPECTED.logs[1].time
    assert (output.logs[1].body, output.logs[1].severity_text) == ("Failed", "ERROR")
    assert output.logs[1].attributes == {
        "code.file.path": "a/b.go",
        "code.line.number": 7,
        "err": "no",
        "pod": {"name": "web"},
        "pod_name": "web",
        "n": 2,
    }


@pytest.mark.parametrize("shape", ["flattened", "array", "batch"])
def test_one_line_larger_than_any_buffer_is_streamed(shape):
    lines = [line for _, line in logs.stamped_lines(3, 12_000)]
    events = [{"message": line, "ingestionTime": 1} for line in lines]
    text = {
        "flattened": " ".join(lines),
        "array": json.dumps(events),
        "batch": json.dumps(EKS_BATCH | {"logEvents": events}),
    }[shape]
    assert len(text) > 1_500_000
    data = text.encode()
    records = read([data[at : at + 70_001] for at in range(0, len(data), 70_001)])
    assert [record.text for record in records] == [record.text for record in read(lines)]


def test_an_archive_that_ends_early_is_an_error():
    with pytest.raises(Unreadable, match="ends early"):
        read(gzip.compress(TEXT.encode())[:-20])


def _as_bytes(form):
    form = "\n".join(form) if isinstance(form, list) else form
    return form.encode() if isinstance(form, str) else form


@given(st.sampled_from([*FILE_FORMS.values(), *(lines for lines, _ in LINE_FORMS.values()), TEXT + "µs"]), st.data())
def test_where_the_bytes_are_cut_does_not_matter(form, data):
    whole = _as_bytes(form)
    cuts = sorted(data.draw(st.sets(st.integers(1, len(whole) - 1) | st.integers(1, 8), max_size=8)))
    assert read([whole[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]) == read([whole])
