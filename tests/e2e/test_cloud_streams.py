"""What the Collector's cloud receivers send under the shipped configs. The shapes follow their source and docs."""

import json

import pytest

from tests.support import logs, senders
from tests.support.process import Serve
from tests.support.slow_writes import SlowWrite

WRITE = SlowWrite("prod", 0)
AUDIT_LOG = [(WRITE.block()[-1][0], WRITE.audit_event())]
EKS_GROUP = "/aws/eks/prod/cluster"
AKS_CLUSTER = "/SUBSCRIPTIONS/0/RESOURCEGROUPS/SHOP/PROVIDERS/MICROSOFT.CONTAINERSERVICE/MANAGEDCLUSTERS/prod"


def eks_stream(kind):
    return f"kube-apiserver-audit-{'ab' * 16}" if kind == "audit" else f"kube-apiserver-{'ab' * 16}"


def eks_by_polling(kind, stamped):
    resource = {"cloudwatch.log.group.name": EKS_GROUP, "cloudwatch.log.stream": eks_stream(kind)}
    return senders.otlp_request(stamped, resource)


def eks_by_firehose(kind, stamped):
    resource = {"aws.log.group.names": [EKS_GROUP], "aws.log.stream.names": [eks_stream(kind)]}
    return senders.otlp_request(stamped, resource)


def aks_by_event_hub(kind, stamped):
    """With `format: raw`, a whole batch is the body of one record, as bytes."""
    records = [
        {
            "time": logs.rfc3339(instant),
            "category": "kube-audit" if kind == "audit" else "kube-apiserver",
            "resourceId": AKS_CLUSTER,
            "properties": {"log": f"{line}\n", "stream": "stdout", "pod": "kube-apiserver-5d8f7c-x2x4q"},
        }
        for instant, line in stamped
    ]
    return senders.otlp_request([(0, json.dumps({"records": records}).encode())])


@pytest.mark.parametrize("route", [eks_by_polling, eks_by_firehose, aks_by_event_hub])
def test_a_clouds_two_logs_are_joined(tmp_path, backend, route):
    with Serve(tmp_path, *backend.flags, config={"join": {"wait_seconds": 3}}) as serve:
        assert senders.export(serve.grpc, route("audit", AUDIT_LOG)).name == "OK"
        serve.wait_until(lambda: serve.metric("join_waiting"))
        assert senders.export(serve.grpc, route("apiserver", WRITE.block())).name == "OK"
        spans = {span.name: span for span in backend.wait(spans=3).spans}
    assert spans["Update configmaps"].parent_id == spans["PUT configmaps"].span_id
    assert {span.resource["k8s.cluster.name"] for span in spans.values()} == {"prod"}
    assert {span.resource["service.name"] for span in spans.values()} == {"kube-apiserver"}
