"""A made-up audit log of several clusters over days, with hundreds of incidents and slow requests between them."""

import random

from tests.support.reports import slow_request

_SPENT_IN = ("etcd", "etcd", "etcd", "apf-queue-wait", "validating-webhook", "authorization")
_USERS = ("alice", "Alice", "bob", "system:serviceaccount:shop:deployer", "system:kube-scheduler")
_AGENTS = ("Helm/3.14.0", "helm-controller/v1.0.1", "kubectl/v1.33.1", "kubelet/v1.33.1")
_RESOURCES = ("pods", "podtemplates", "secrets", "leases")
_NAMESPACES = ("shop", "shop-staging", "kube-system")


def audit_lines(requests, days=3, seed=1):
    """Bursts of one cause each. A twentieth of the requests are answered 504."""
    rng = random.Random(seed)
    lines = []
    while len(lines) < requests:
        began, spent_in = rng.uniform(0, days * 86_400), rng.choice(_SPENT_IN)
        size, usual_ms = rng.choice((1, 1, 2, 4, 10, requests // 100 + 1)), rng.choice((600, 700, 1000, 3000))
        for position in range(min(size, requests - len(lines))):
            resource, namespace = rng.choice(_RESOURCES), rng.choice(_NAMESPACES)
            line = slow_request(
                seed * 10**6 + len(lines),
                began + position * rng.uniform(0.5, 1),
                spent_in,
                user=rng.choice(_USERS),
                ms=int(usual_ms * (1 + rng.expovariate(2))),
                status=504 if rng.random() < 0.05 else 200,
                userAgent=rng.choice(_AGENTS),
                requestURI=f"/api/v1/namespaces/{namespace}/{resource}/sh.helm.release-{len(lines)}",
                objectRef={"resource": resource, "namespace": namespace, "apiVersion": "v1"},
            )
            lines.append(line)
    return lines
