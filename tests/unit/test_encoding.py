"""Our bytes, against messages that are built from the same values with opentelemetry-proto's own classes."""

import json

from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common._internal import _encode_key_value
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValueList
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1 import trace_pb2

from otelk8s.model.records import Origin, Record
from otelk8s.model.sources import Source, pack_attributes
from otelk8s.model.spans import Event, Link, Span, SpanKind
from otelk8s.otel import wire
from otelk8s.otel.batches import BATCH_BYTES, log_batches, trace_batches
from otelk8s.otel.json_lines import json_line
from otelk8s.otel.sdk import readable_span
from tests.support.otlp import Output


def pairs(values):
    return [_encode_key_value(key, value) for key, value in values.items()]


SOURCE = Source(service="kube-apiserver", stream="stderr")
RESOURCE = Resource(attributes=pairs({"service.name": "kube-apiserver"}))
SCOPE = InstrumentationScope(name="otelk8s")
TRACE_ID, SPAN_ID, PARENT_ID, OTHER_ID = b"t" * 16, b"s" * 8, b"p" * 8, b"o" * 8
SPAN = Span(
    source=SOURCE,
    trace_id=TRACE_ID,
    span_id=SPAN_ID,
    parent_id=PARENT_ID,
    name="Update pods",
    kind=SpanKind.CLIENT,
    start=1000,
    end=3000,
    attributes={"key": "/pods/é", "len": 300, "complete": True},
    events=[Event("Txn call failed", 2000, {"duration_ms": 1.5})],
    links=[Link(TRACE_ID, OTHER_ID)],
    error="timed out",
)
EXPECTED_SPAN = trace_pb2.Span(
    trace_id=TRACE_ID,
    span_id=SPAN_ID,
    parent_span_id=PARENT_ID,
    name="Update pods",
    kind=trace_pb2.Span.SPAN_KIND_CLIENT,
    start_time_unix_nano=1000,
    end_time_unix_nano=3000,
    attributes=pairs({"key": "/pods/é", "len": 300, "complete": True}),
    events=[trace_pb2.Span.Event(name="Txn call failed", time_unix_nano=2000, attributes=pairs({"duration_ms": 1.5}))],
    links=[trace_pb2.Span.Link(trace_id=TRACE_ID, span_id=OTHER_ID)],
    status=trace_pb2.Status(code=trace_pb2.Status.STATUS_CODE_ERROR, message="timed out"),
)


def test_a_span_is_encoded_as_protobuf_encodes_it():
    (batch,) = trace_batches([SPAN])
    scoped = trace_pb2.ScopeSpans(scope=SCOPE, spans=[EXPECTED_SPAN])
    expected = trace_pb2.ResourceSpans(resource=RESOURCE, scope_spans=[scoped])
    assert ExportTraceServiceRequest.FromString(batch.body) == ExportTraceServiceRequest(resource_spans=[expected])


def test_the_sdk_is_given_the_same_span():
    (span,) = encode_spans([readable_span(SPAN)]).resource_spans[0].scope_spans[0].spans
    span.flags = span.links[0].flags = 0  # the SDK adds that the parent is not remote
    assert span == EXPECTED_SPAN


def test_a_log_is_encoded_as_protobuf_encodes_it():
    origin = Origin(attributes=pack_attributes({"team": "a"}), trace_id=TRACE_ID, span_id=SPAN_ID)
    record = Record(SOURCE, 1000, "W", "store.go:7", "slow", "", origin, {"pod": "shop/web"})
    (batch,) = log_batches({SOURCE: [record]}, observed=2000)
    log = logs_pb2.LogRecord(
        time_unix_nano=1000,
        observed_time_unix_nano=2000,
        severity_number=logs_pb2.SEVERITY_NUMBER_WARN,
        severity_text="WARN",
        body=AnyValue(string_value="slow"),
        attributes=pairs(
            {
                "code.file.path": "store.go",
                "code.line.number": 7,
                "log.iostream": "stderr",
                "pod": "shop/web",
                "team": "a",
            }
        ),
        trace_id=TRACE_ID,
        span_id=SPAN_ID,
    )
    scoped = logs_pb2.ScopeLogs(scope=SCOPE, log_records=[log])
    expected = logs_pb2.ResourceLogs(resource=RESOURCE, scope_logs=[scoped])
    assert ExportLogsServiceRequest.FromString(batch.body) == ExportLogsServiceRequest(resource_logs=[expected])


def test_a_shippers_call_site_replaces_ours_and_is_not_repeated():
    origin = Origin(attributes=pack_attributes({"code.file.path": "pkg/store.go"}))
    (batch,) = log_batches({Source(): [Record(Source(), 1, "I", "store.go:7", "", "", origin)]}, observed=0)
    (log,) = Output().add("logs", batch.body).logs
    assert log.attributes == {"code.file.path": "pkg/store.go", "code.line.number": 7}


def test_many_logs_are_cut_into_batches_of_a_bounded_size():
    records = [Record(SOURCE, 1, "I", "", "x" * 100_000, "")] * 25
    batches = list(log_batches({SOURCE: records}, observed=0))
    assert sum(batch.items for batch in batches) == 25
    assert max(len(batch.body) for batch in batches) <= BATCH_BYTES


def test_json_has_ids_in_hex_and_enums_as_numbers():
    (batch,) = trace_batches([SPAN])
    (span,) = json.loads(json_line(batch))["resourceSpans"][0]["scopeSpans"][0]["spans"]
    assert span["parentSpanId"] == PARENT_ID.hex()
    assert span["links"] == [{"traceId": TRACE_ID.hex(), "spanId": OTHER_ID.hex()}]
    assert span["kind"] == 3


_SCALARS = st.text() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False) | st.binary()
_VALUES = st.recursive(
    _SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3), max_leaves=8
)


@given(st.text(), _VALUES | st.text(min_size=120))
def test_attributes_are_encoded_as_the_sdk_encodes_them(key, value):
    encoded = wire.attributes(wire.Tags(KeyValueList).values, {key: value})
    assert KeyValueList.FromString(encoded) == KeyValueList(values=pairs({key: value}))
