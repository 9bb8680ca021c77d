"""Made-up audit events, "HTTP" records and etcd records in the real formats, all around one slow request."""

import json
from datetime import timedelta

from tests.support import logs

# The request that printed `logs.UPDATE` came in two seconds before its handler started.
HANDLER = logs.START + timedelta(milliseconds=523)
RECEIVED = HANDLER - timedelta(seconds=2)
TRACE_ID = logs.AUDIT_ID.replace("-", "")
URL = "/api/v1/namespaces/shop/secrets/db-password"
USER = "system:serviceaccount:shop:deployer"
QUEUED = {"authentication": "1ms", "apf-queue-wait": "1.997s", "authorization": "2ms", "total": "2.694s"}


def other_id(number):
    return f"00000000-0000-4000-8000-{number:012}"


def _rfc3339(moment):
    return f"{moment:%Y-%m-%dT%H:%M:%S.%f}Z"


def audit_event(*, start=RECEIVED, ms=2694, latencies=QUEUED, status=200, message="", **keys):
    """`keys` replace the event's own."""
    return {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "level": "Metadata",
        "auditID": logs.AUDIT_ID,
        "stage": "ResponseComplete",
        "requestURI": URL,
        "verb": "update",
        "user": {"username": USER, "groups": ["system:authenticated"]},
        "sourceIPs": ["192.0.2.7"],
        "userAgent": "helm/v3.14.0",
        "objectRef": {"resource": "secrets", "namespace": "shop", "name": "db-password", "apiVersion": "v1"},
        "responseStatus": {"metadata": {}, "code": status} | ({"message": message} if message else {}),
        "requestReceivedTimestamp": _rfc3339(start),
        "stageTimestamp": _rfc3339(start + timedelta(milliseconds=ms)),
        "annotations": {f"apiserver.latency.k8s.io/{name}": text for name, text in latencies.items()},
    } | keys


def audit(**options):
    return json.dumps(audit_event(**options))


def http(*, start=RECEIVED, ms=2694, verb="PUT", url=URL, more='fl_priorityandfairness="1.997s" ', status=200):
    header = logs.header(start + timedelta(milliseconds=ms), site="httplog.go:134")
    return (
        f'{header}"HTTP" verb="{verb}" URI="{url}" latency="{ms}ms" userAgent="helm/v3.14.0" '
        f'audit-ID="{logs.AUDIT_ID}" srcIP="192.0.2.7:4412" apf_pl="workload-low" apf_fs="operators" '
        f"{more}resp={status}"
    )


def etcd_call(*, start=HANDLER + timedelta(milliseconds=41), ms=630, method="Txn", content=None, key=None):
    key = key or "/registry/secrets/shop/db-password"
    record = {
        "level": "warn",
        "ts": _rfc3339(start + timedelta(milliseconds=ms)),
        "caller": "v3rpc/interceptor.go:202",
        "msg": "request stats",
        "start time": _rfc3339(start),
        "time spent": f"{ms}ms",
        "response type": f"/etcdserverpb.KV/{method}",
        "request content": content or f'compare:<target:MOD key:"{key}" mod_revision:380 > success:<request_put:<>>',
    }
    return json.dumps(record)


def named(output, name):
    (span,) = [span for span in output.spans if span.name == name]
    return span


def request_spans(output):
    return [span for span in output.spans if "http.response.status_code" in span.attributes]


def etcd_spans(output):
    return [span for span in output.spans if span.resource["service.name"] == "etcd"]
