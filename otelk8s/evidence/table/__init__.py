"""The table of known failures. docs/failures.md is made from it.

The first row that matches wins, so root causes are listed before their effects:
a webhook that fails with "No agent available" is the tunnel's failure. The same order picks the row that names an
incident with records of several.
"""

from otelk8s.evidence.table import etcd, processes, requests, services

FAILURES = (*processes.ROWS, *services.ROWS, *etcd.ROWS, *requests.ROWS)

# Warnings and errors that a healthy control plane logs. They are no failure, and no unexplained error.
HARMLESS = (
    # Every start logs these.
    "Skipping API ",
    "Found stale data, removed previous endpoints",
    "Unable to remove old endpoints from kubernetes service",
    "were listed in storage",
    "rejected connection on client endpoint: EOF",
    "rejected connection: EOF",
    "Resetting endpoints for master service",
    'namespaces "kube-system" not found',
    "is not allocated; repairing",
    "The manifest file is empty, ignoring",
    "No CIDR for service cluster IPs specified",
    "Running http and grpc server on single port",
    "isn't recommended to use default name",
    "simple token is not cryptographically signed",
    "failed to find remote peer in cluster",
    "is deprecated",
    "has been deprecated",
    # A client went away, or a connection was closed on purpose.
    "context canceled",
    "code = Canceled",
    "operation was canceled",
    "client disconnected",
    "http2: stream closed",
    "unable to encode watch object",
    "Error proxying data from",
    "use of closed network connection",
    "broadcaster already stopped",
    "finished without leader elect",
    # The ordinary end of a watch, and a write that lost a race and is tried again.
    "required revision has been compacted",
    "too old resource version",
    "Terminating all watchers from cacher",
    "the object has been modified; please apply your changes",
    # kine lacks parts of etcd's API that the apiserver polls.
    "code = Unimplemented",
    # An aggregated API that works, and publishes no OpenAPI spec.
    "OpenAPI spec does not exist",
    "does not exist for update",
    "no RequestInfo found in the context",
)
# The other programs start before the apiserver has loaded its roles and APIs. These are faults only if they go on.
HARMLESS_AT_START = (
    'is forbidden: User "system:kube-',
    "the request has been made before all known HTTP paths have been installed",
    "the server is currently unable to handle the request",
    "apiserver not ready",
    "authentication configuration",
    "Failed to start service controller",
    "No cloud provider",
)
