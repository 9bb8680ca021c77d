"""Made-up apiserver logs in the real format."""

import random
import uuid
from datetime import UTC, datetime, timedelta

START = datetime(2025, 3, 14, 9, 26, 53, tzinfo=UTC)
AUDIT_ID = "6bc0a1f2-3d4e-4f50-8a6b-7c8d9e0f1a2b"

UPDATE = f"""\
I0314 09:26:54.216570       1 trace.go:236] Trace[682396291]: "Update" accept:application/json, */*,\
audit-id:{AUDIT_ID},client:::1,protocol:HTTP/2.0,resource:secrets,scope:resource,\
url:/api/v1/namespaces/shop/secrets/db-password,user-agent:helm/v3.14.0 (linux/amd64),verb:PUT \
(14-Mar-2025 09:26:53.523) (total time: 692ms):
Trace[682396291]: ---"Conversion done" 22ms (09:26:53.552)
Trace[682396291]: ["GuaranteedUpdate etcd3" audit-id:{AUDIT_ID},key:/secrets/shop/db-password,type:*core.Secret,\
resource:secrets 663ms (09:26:53.552)
Trace[682396291]:  ---"Txn call completed" 635ms (09:26:54.197)]
Trace[682396291]: ---"Writing http response done" count:1 18ms (09:26:54.215)
Trace[682396291]: [692.901813ms] [692.901813ms] END""".split("\n")
BEFORE = 'I0314 09:26:50.000100       1 alloc.go:330] "allocated clusterIPs" service="shop/web" attempt=2'
AFTER = "E0314 09:26:55.300400       1 writers.go:122] apiserver was unable to write a JSON response"
LOG = [BEFORE, *UPDATE, AFTER]

_RESOURCES = ("leases", "pods", "secrets", "configmaps", "events", "deployments", "endpointslices", "nodes")
_AGENTS = ("kubelet", "kube-scheduler", "kube-controller-manager", "kubectl", "cilium-operator")
_ORDINARY = (
    (30, "I", "handler.go:275", "Adding GroupVersion group{n}.example.com v1 to ResourceManager"),
    (20, "I", "controller.go:624", "quota admission added evaluator for: {resource}.group{n}.example.com"),
    (10, "I", "shared_informer.go:318", "Caches are synced for controller-{n}"),
    (10, "W", "genericapiserver.go:744", "Skipping API group{n}.example.com/v1beta1 because it has no resources."),
    (10, "I", "alloc.go:330", '"allocated clusterIPs" service="team/web-{n}" clusterIPs={{"IPv4":"192.0.2.{byte}"}}'),
    (10, "I", "cacher.go:471", '"cacher initialized" group="group{n}.example.com" resource="{resource}"'),
    (5, "E", "controller.go:195", '"Failed to update lease" err="lease \\"node-{n}\\" has been modified"'),
    (5, "E", "timeout.go:142", 'post-timeout activity - time-elapsed: {byte}ms, GET "/api/v1/{resource}/o-{n}"'),
)


def header(moment, severity="I", site="trace.go:236"):
    return f"{severity}{moment:%m%d %H:%M:%S.%f}       1 {site}] "


def _clock(moment):
    return f"{moment:%H:%M:%S.%f}"[:-3]


def block(number, end, milliseconds, items=(), op="Update", fields=None):
    """`items` are lines, in which {start} and {end} stand for clock times and {ms} for the duration."""
    start = end - timedelta(milliseconds=milliseconds)
    fields = "resource:pods,url:/api/v1/pods,verb:PUT" if fields is None else fields
    head = f'"{op}" {fields + " " if fields else ""}({start:%d-%b-%Y} {_clock(start)}) (total time: {milliseconds}ms):'
    middle = [item.format(start=_clock(start), end=_clock(end), ms=milliseconds) for item in items]
    total = f"{milliseconds}.000123ms" if milliseconds < 1000 else f"{milliseconds / 1000:.3f}000123s"
    first, *rest = (f"Trace[{number}]: {text}" for text in [head, *middle, f"[{total}] [{total}] END"])
    return [header(end) + first, *rest]


ETCD_WAIT = ('["GuaranteedUpdate etcd3" key:/a {ms}ms ({start})', ' ---"Txn call completed" {ms}ms ({end})]')


def random_block(rng, number, end):
    """Reads and writes in about the share, and with about the lines, that a real etcd stall has."""
    resource, name, audit = (
        rng.choice(_RESOURCES),
        f"object-{rng.randrange(10**5)}",
        uuid.UUID(int=rng.getrandbits(128)),
    )
    kind, milliseconds = rng.random(), rng.randrange(501, 3000)
    op, verb = ("Get", "GET") if kind < 0.25 else ("Patch", "PATCH") if kind < 0.4 else ("Update", "PUT")
    fields = (
        f"accept:application/vnd.kubernetes.protobuf, */*,audit-id:{audit},client:192.0.2.{rng.randrange(1, 200)},"
        f"protocol:HTTP/2.0,resource:{resource},scope:resource,url:/api/v1/namespaces/team/{resource}/{name},"
        f"user-agent:{rng.choice(_AGENTS)}/v1.28.13 (linux/amd64) kubernetes/024ab2a,verb:{verb}"
    )
    storage = f"audit-id:{audit},key:/{resource}/team/{name},type:*core.Object,resource:{resource}"
    items = [
        f'["GuaranteedUpdate etcd3" {storage} {{ms}}ms ({{start}})',
        f' ---"Txn call completed" {milliseconds - 2}ms ({{end}})]',
    ]
    if op == "Get":
        items = ['---"About to write a response" {ms}ms ({end})']
    elif op == "Patch":
        items.append(f'---"Object stored in database" {milliseconds - 1}ms ({{end}})')
    return block(number, end, milliseconds, items, op, fields)


def records(seed, block_share=0.05, start=START, per_second=200):
    """For ever: each record's time and lines. No two records are alike."""
    rng = random.Random(seed)
    weights = [each[0] for each in _ORDINARY]
    moment, number = start, rng.randrange(10**9)
    while True:
        moment += timedelta(microseconds=rng.randrange(100, 2_000_000 // per_second + 101))
        number += 1
        if rng.random() < block_share:
            yield moment, random_block(rng, number, moment)
        else:
            _, severity, site, template = rng.choices(_ORDINARY, weights)[0]
            message = template.format(n=number, byte=rng.randrange(256), resource=rng.choice(_RESOURCES))
            yield moment, [header(moment, severity, site) + message]


def stamped_lines(seed, count, block_share=0.05, **options):
    """At least `count` lines, in whole records, each with a container runtime's nanoseconds."""
    made = 0
    for moment, lines in records(seed, block_share, **options):
        if made >= count:
            return
        made += len(lines)
        instant = int(moment.timestamp()) * 10**9 + moment.microsecond * 1000
        yield from ((instant + 20_000 + 7_001 * position, line) for position, line in enumerate(lines))


def rfc3339(instant):
    return f"{datetime.fromtimestamp(instant // 10**9, UTC):%Y-%m-%dT%H:%M:%S}.{instant % 10**9:09d}Z"


def cri(stamped):
    return "".join(f"{rfc3339(instant)} stderr F {line}\n" for instant, line in stamped)


def with_stamps(lines, year=START.year):
    """Stamp each line just after the klog header before it."""
    instant = 0
    for line in lines:
        if line[:1] in "IWEF" and line[1:5].isdigit():
            moment = datetime.strptime(f"{year}{line[1:21]}+0000", "%Y%m%d %H:%M:%S.%f%z")
            instant = max(instant, int(moment.timestamp()) * 10**9 + moment.microsecond * 1000)
        instant += 1001
        yield instant, line
