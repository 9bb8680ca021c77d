"""`pass_unmatched`."""

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, ResourceLogs, ScopeLogs
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from otelk8s.model.records import Origin, Run
from otelk8s.model.sources import Source
from tests.support.logs import UPDATE
from tests.support.reading import NOW, pipeline_of

WITH_A_CONTAINER, WITHOUT_ONE = Source(namespace="shop", pod="web", container="app"), Source(service="app")


def pair(key, text):
    return KeyValue(key=key, value=AnyValue(string_value=text))


def group_of(records):
    scope = ScopeLogs(scope=InstrumentationScope(name="app", version="1"), schema_url="b", log_records=records)
    return ResourceLogs(resource=Resource(attributes=[pair("team", "a")]), schema_url="a", scope_logs=[scope])


def record_of(text, peer="192.0.2.7"):
    body = AnyValue(string_value=text)
    return LogRecord(time_unix_nano=1, flags=1, event_name="sale", body=body, attributes=[pair("peer", peer)])


def passed_on(texts, source, **settings):
    group = group_of([]).SerializeToString()
    origins = [Origin(otlp_record=record_of(text).SerializeToString(), otlp_group=group) for text in texts]
    pipeline = pipeline_of(from_files=False, include=("kube-system/*",), pass_unmatched=True, **settings)
    outputs = [pipeline.feed([Run(source, texts, [1] * len(texts), origins)], 0, NOW), *pipeline.close()]
    bodies = [batch.body for output in outputs for batch in pipeline.encode(output, ["logs"], observed=5)]
    return list(ExportLogsServiceRequest.FromString(b"".join(bodies)).resource_logs)


@pytest.mark.parametrize("source", [WITH_A_CONTAINER, WITHOUT_ONE])
@pytest.mark.parametrize("texts", [["same", "same"], UPDATE, ["\n".join(UPDATE * 2)]])
def test_unmatched_records_go_on_as_they_came(source, texts):
    records = [record for group in passed_on(texts, source) for record in group.scope_logs[0].log_records]
    assert records == [record_of(text) for text in texts]


def test_they_keep_their_resource_and_scope():
    assert passed_on(["sold"], WITH_A_CONTAINER) == [group_of([record_of("sold")])]


@pytest.mark.parametrize("source", [WITH_A_CONTAINER, WITHOUT_ONE])
def test_redaction_still_applies_to_them(source):
    expected = group_of([record_of("sold to REDACTED", peer="REDACTED")])
    assert passed_on(["sold to 192.0.2.7"], source, redact=("client",)) == [expected]
