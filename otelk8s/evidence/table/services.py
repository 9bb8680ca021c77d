"""Failures of the services that the apiserver calls, apart from etcd."""

import re

from msgspec.structs import replace

from otelk8s.evidence.failure import Failure

_CANCELLED = ("context canceled", "operation was canceled")  # the client went away
# The watch cache's reflector warns of each list that fails.
_LIST_FAILED = ("storage/cacher.go", "Failed to watch", "failed to list")
# unable to transform key "/registry/secrets/default/app", or: dial unix /opt/kms/plugin.socket: connect: ...
_STORED_RESOURCE_OR_SOCKET = re.compile(
    r'transform key \\*"/[^/"]{1,100}/(?P<stored_resource>[^/"]{1,253})/|dial unix (?P<socket>[^\s:]{1,200})'
)

TUNNEL_DOWN = Failure(
    event="k8s.tunnel.down",
    cause="tunnel",
    sample='Get "https://192.0.2.11:10250/containerLogs/shop/web/app": No agent available',
    cues=(
        "No agent available",
        "No backend available",
        "konnectivity-server.sock",
        "failed to create connection to uds name",
        "reading HTTP response from CONNECT to",
        "dial timeout, backstop",
        "tunnel closed",
        "No SSH tunnels currently open",  # GKE before konnectivity
        "failed to find Session for client",  # k3s and RKE2 have a tunnel of their own
    ),
    control_plane_only=True,
    usual_at_start=True,
)
KMS_PLUGIN_FAILED = Failure(
    event="k8s.kms.plugin_failed",
    cause="kms",
    weight="outage",
    title="failing KMS plugin for encryption at rest",
    next_check="Encrypted resources such as secrets cannot be read or written. Check that the KMS plugin runs, that "
    "its socket is mounted into the apiserver, and its access to the key service.",
    sample="failed to decrypt DEK, error: rpc error: code = Unavailable desc = connection error",
    cues=(
        "remote KMS provider",
        "healthz check for KMS Provider",
        "kmsv2 Provider ",
        "failed to decrypt DEK",
        "failed to encrypt DEK",
        "failed to rotate DEK",
        "got unexpected nil transformer",
        "encryptedDEKSource with keyID hash",
        "EDEK with keyID",
        "failed to create connection to unix socket",
        "[-]kms-provider",
    ),
    unless=_CANCELLED,
    names=_STORED_RESOURCE_OR_SOCKET,
    info_openings=("kms-provider", *_LIST_FAILED),
    control_plane_only=True,
    usual_at_start=True,
)
KMS_SOCKET_FAILED = Failure(
    event="k8s.kms.socket_failed",
    cause="kms",
    weight="outage",
    title=KMS_PLUGIN_FAILED.title,
    next_check=KMS_PLUGIN_FAILED.next_check,
    sample="transport: Error while dialing: dial unix /var/run/kmsplugin/socket.sock: connect: connection refused",
    cues=("dial unix ",),
    also=("kms", "KMS", "vault", "encrypt", "socketfile.sock"),
    unless=_CANCELLED,
    names=_STORED_RESOURCE_OR_SOCKET,
    control_plane_only=True,
    usual_at_start=True,
)
KMS_CALL_FAILED = replace(
    KMS_SOCKET_FAILED,
    event="k8s.kms.call_failed",
    sample='unable to transform key "/registry/secrets/default/app": rpc error: code = Unknown desc = key is disabled',
    cues=("unable to transform key", "failed to decrypt data", "failed to encrypt data"),
    also=("rpc error", "dial unix "),
)
UNDECRYPTABLE = Failure(
    event="k8s.kms.undecryptable",
    cause="kms",
    weight="outage",
    title="stored objects that cannot be decrypted",
    next_check="One such object makes every list of its resource fail. Put the provider and key that wrote it back "
    "into --encryption-provider-config, on every apiserver.",
    sample='unable to transform key "/registry/secrets/default/app": no matching prefix found',
    cues=(
        "unable to transform key",
        "failed to decrypt data",
        "no matching prefix found",
        "no matching key was found for the provided",
        "identity transformer tried to read encrypted data",
        "invalid padding on input",
        "output array was not large enough for encryption",
        "data from the storage is not transformable",
    ),
    unless=_CANCELLED,
    names=_STORED_RESOURCE_OR_SOCKET,
    control_plane_only=True,
)
ENCRYPTION_FAILED = Failure(
    event="k8s.kms.encryption_failed",
    cause="kms",
    title="failing encryption at rest",
    next_check="Check the file that --encryption-provider-config names, and the KMS plugin's log.",
    sample="error processing encryption config file /etc/kubernetes/enc.yaml: error while parsing file",
    cues=("failed to encrypt data", "error processing encryption config file"),
    unless=_CANCELLED,
    control_plane_only=True,
)
CONVERSION_FAILED = Failure(
    event="k8s.webhook.conversion_failed",
    cause="webhook",
    weight="outage",
    title="failing conversion webhook",
    next_check="The custom resource cannot be read, which also holds up garbage collection and the deletion of "
    "namespaces. Check the service and caBundle in its CRD's spec.conversion.",
    sample='conversion webhook for example.com/v1, Kind=Widget failed: Post "https://conv.shop.svc:443/convert": EOF',
    cues=("conversion webhook for ",),
    unless=_CANCELLED,
    names=re.compile(
        r"conversion webhook for (?P<api_group>[^\s/]{1,253})/\w{1,63}, Kind=(?P<kind>\w{1,63})"
        r'(?: failed: Post \\*"?https://(?P<webhook_service>[^\s/:"]{1,253}\.svc))?'
    ),
    usual_at_start=True,
)
WEBHOOK_FAILED = Failure(
    event="k8s.webhook.call_failed",
    cause="webhook",
    sample='Failed calling webhook, failing open a.example.com: failed calling webhook "a.example.com": EOF',
    cues=("ailed calling webhook", "ailed calling admission webhook"),
    unless=_CANCELLED,
    names=re.compile(r'(?:failing (?:open|closed) |calling (?:admission )?webhook \\*")(?P<webhook>[^\s:"\\]{1,253})'),
    info_openings=("Failed calling webhook",),
)
AGGREGATED_API_UNAVAILABLE = Failure(
    event="k8s.aggregated_api.unavailable",
    cause="aggregated_api",
    sample="v1beta1.metrics.k8s.io failed with: failing or missing response from https://192.0.2.20:443/apis",
    cues=(
        "failing or missing response from",
        ".io failed with: Get ",
        " failed with: no response from",
        "loading OpenAPI spec for",
        "Error updating APIService",
        "failed to retrieve openAPI spec",
        "could not get list of group versions for APIService",
        "stale GroupVersion discovery",
        "unable to retrieve the complete list of server APIs",
        "couldn't get resource list for",
    ),
    # A list of groups also fails when the apiserver itself is down. A working API need not have an OpenAPI spec.
    unless=(*_CANCELLED, ":6443/", "does not exist", "ResponseCode: 404", "_local_delegation_chain_"),
    # v1beta1.metrics.k8s.io, or the same as a group and version: metrics.k8s.io/v1beta1
    names=re.compile(
        r"(?<![\w./-])(?:(?P<api_service>v\d\w{0,20}\.[a-z][\w-]{0,62}\.[\w.-]{1,200})"
        r"|(?P<api_group_version>[a-z][\w-]{0,62}\.[\w.-]{1,200}/v\d\w{0,20}))"
    ),
    usual_at_start=True,
)
# The tunnel gives this error too when a pod at its far end is down, so the rows of those pods' services come first.
TUNNEL_DIAL_FAILED = replace(
    TUNNEL_DOWN,
    event="k8s.tunnel.dial_failed",
    title="failing connections through the tunnel to the cluster",
    next_check="Check that the node is up, and that its konnectivity, k3s or RKE2 agent is connected to this server.",
    sample="proxy error from 127.0.0.1:9345 while dialing 192.0.2.11:10250, code 503: 503 Service Unavailable",
    cues=("proxy error from ",),
    names=re.compile(r"while dialing (?P<address>[^\s,]{1,260})"),
)
AUTH_SERVICE_FAILED = Failure(
    event="k8s.auth.service_failed",
    cause="auth",
    sample='Failed to make webhook authorizer request: Post "https://authz.example.com/": context deadline exceeded',
    cues=("Failed to make webhook auth", "oidc authenticator: ", "oidc: authenticator not initialized"),
    # The other programs ask the apiserver itself by such a webhook, and fail whenever it does.
    unless=(*_CANCELLED, "/subjectaccessreviews", "/tokenreviews"),
    control_plane_only=True,
    usual_at_start=True,
)
KUBELET_UNREACHABLE = Failure(
    event="k8s.kubelet.unreachable",
    cause="unknown",
    title="kubelet that the apiserver cannot reach",
    next_check="Logs and exec fail for that node's pods. Check the kubelet, its serving certificate, and the "
    "network or tunnel to its port 10250.",
    sample="error dialing backend: dial tcp 192.0.2.11:10250: connect: no route to host",
    cues=("error dialing backend", ":10250/containerLogs/"),
    unless=_CANCELLED,
    names=re.compile(r"(?P<address>[\w.-]{1,253}:10250)"),
    fewest=3,
    slows_requests=False,
)

ROWS = (
    TUNNEL_DOWN,
    KMS_PLUGIN_FAILED,
    KMS_SOCKET_FAILED,
    KMS_CALL_FAILED,
    UNDECRYPTABLE,
    ENCRYPTION_FAILED,
    CONVERSION_FAILED,
    WEBHOOK_FAILED,
    AGGREGATED_API_UNAVAILABLE,
    TUNNEL_DIAL_FAILED,
    AUTH_SERVICE_FAILED,
    KUBELET_UNREACHABLE,
)
