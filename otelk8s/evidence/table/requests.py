"""Requests that the apiserver refused or gave up on, and clients that could not reach it."""

import re

from otelk8s.evidence.failure import Failure

_NOT_AUTHENTICATED = "Unable to authenticate the request"
_HANDSHAKE_FAILED = "http: TLS handshake error"
# verifying certificate SN=1000000000000000001, SKID=, AKID=00:11 failed, or: TLS handshake error from 192.0.2.7:51234
_CERTIFICATE_OR_CLIENT = re.compile(
    r"certificate (?P<certificate>SN=\d{1,60})|handshake error from (?P<client_address>[\w.\[\]:]{1,60}):\d"
)
_CLIENT_ERRORS = ("ailed to list", "ailed to watch", "rror retrieving resource lock", "rror retrieving lease lock")
# A certificate can also fail between other parties, such as a kubelet and a registry.
_TO_THE_APISERVER = (_NOT_AUTHENTICATED, _HANDSHAKE_FAILED, *_CLIENT_ERRORS, ":6443", "/api/v1/", "/apis/", "/cacerts")

CERTIFICATE_EXPIRED = Failure(
    event="k8s.auth.certificate_expired",
    cause="auth",
    reason="certificate",
    weight="outage",
    title="expired or not yet valid certificate",
    next_check="Compare the dates in the error with the node's clock. Renew the certificate (kubeadm certs "
    "check-expiration lists the control plane's), and restart what uses it.",
    sample="Unable to authenticate the request: x509: certificate has expired or is not yet valid",
    cues=("x509: certificate has expired", "tls: expired certificate", "existing bootstrap client certificate"),
    also=(*_TO_THE_APISERVER, "is expired"),
    names=_CERTIFICATE_OR_CLIENT,
    info_openings=(_HANDSHAKE_FAILED,),
    slows_requests=False,
)
CERTIFICATE_REJECTED = Failure(
    event="k8s.auth.certificate_rejected",
    cause="auth",
    reason="certificate",
    title="rejected certificate",
    next_check="One side does not trust the other's certificate. Look for a kubeconfig from before a change of CA, "
    "and for a name that the apiserver's certificate lacks.",
    sample="Unable to authenticate the request: x509: certificate signed by unknown authority",
    cues=("x509: ", "tls: bad certificate", "tls: unknown certificate"),
    also=_TO_THE_APISERVER,
    names=_CERTIFICATE_OR_CLIENT,
    fewest=3,
    slows_requests=False,
)
TOKEN_REJECTED = Failure(
    event="k8s.auth.token_rejected",
    cause="auth",
    weight="hint",
    title="rejected bearer tokens",
    next_check="The audit log's 401 answers give the clients' addresses. Look for pods that keep an expired token, "
    "a changed service account key, and a wrong clock.",
    sample="Unable to authenticate the request: [invalid bearer token, service account token has expired]",
    cues=(_NOT_AUTHENTICATED,),
    unless=("context canceled", "deadline exceeded"),
    fewest=5,
    slows_requests=False,
    control_plane_only=True,
)
CACHE_FAILED = Failure(
    event="k8s.cache.list_failed",
    cause="cache",
    title="watch cache that cannot load its resource",
    next_check="Lists and watches of this resource fail until it loads. The quoted error says why.",
    sample="cacher (widgets.example.com): unexpected ListAndWatch error: failed to list; reinitializing...",
    cues=("unexpected ListAndWatch error",),
    unless=("rpc error", "deadline exceeded", "context canceled"),
    names=re.compile(r"cacher \((?P<cached_resource>[^)\s]{1,253})\)"),
    fewest=3,
    usual_at_start=True,
)
THROTTLED = Failure(
    event="k8s.request.throttled",
    cause="queue",
    title="requests refused with 429 (too many requests)",
    sample="GET /api/v1/pods?limit=500: (504µs) 429 [kube-proxy/v1.18.0 (linux/amd64) 192.0.2.7:52472]",
    # The first two are the apiserver's own line for a request, up to 1.18.
    # Later "HTTP" records are read as requests.
    cues=(
        "s) 429",
        " resp=429",
        "the server has received too many requests",
        "oo many requests, please try again later",
    ),
    unless=("/eviction",),  # a disruption budget refuses an eviction with 429
    info_openings=("GET /", "PUT /", "POST /", "PATCH /", "DELETE /", 'verb="'),
    fewest=3,
)
APISERVER_UNREACHABLE = Failure(
    event="k8s.apiserver.unreachable",
    cause="unknown",
    weight="symptom",
    title="apiserver that its clients cannot reach",
    next_check="Read the apiserver's log for that time, and check the load balancer or network in front of it.",
    sample='failed to list *v1.Pod: Get "https://192.0.2.1:6443/api/v1/pods": dial tcp 192.0.2.1:6443: i/o timeout',
    cues=(*_CLIENT_ERRORS, "ailed to update lock", "ailed to update lease"),
    also=("dial tcp ", "TLS handshake timeout", "client connection lost"),
    unless=("operation was canceled",),
    names=re.compile(r"dial tcp (?P<address>[\w.\[\]:-]{1,253}:\d{1,5})"),
    fewest=5,
    control_plane_only=True,
    usual_at_start=True,
)
TIMED_OUT = Failure(
    event="k8s.request.timed_out",
    cause="unknown",
    weight="symptom",
    title="requests that timed out",
    next_check="These records do not say where the time went. The audit log does, and etcd's log shows whether "
    "etcd was slow at that time.",
    sample="apiserver was unable to write a JSON response: http: Handler timeout",
    cues=(
        "http: Handler timeout",
        "s) 504",
        " resp=504",
        "ost-timeout activity",
        "imeout or abort while handling",
        "killing connection/stream because serving request timed out",
        "deadlineExceededError",
        "request did not complete within",
        "the server was unable to return a response in the time allotted",
        "Client.Timeout exceeded while awaiting headers",
        "token, context deadline exceeded",
        's": context deadline exceeded',  # after a URL that ends in ?timeout=5s
    ),
    names=re.compile(r'(?:path=|URI="?|, [A-Z]{3,6} "|handling: [A-Z]{3,6} ")(?P<request_path>/[^\s"?]{1,300})'),
    fewest=6,  # one timeout, or one client that hangs up, logs up to five records
    control_plane_only=True,
)
SERVER_ERROR = Failure(
    event="k8s.request.server_error",
    cause="unknown",
    weight="symptom",
    title="requests answered 500 or 503",
    next_check="Read the errors that the apiserver logged at the same time.",
    sample="GET /api/v1/pods: (2ms) 500 [kubectl/v1.16.0 (linux/amd64) 192.0.2.7:52472]",
    cues=("s) 500", "s) 503", " resp=500", " resp=503"),
    unless=("/healthz", "/readyz", "/livez"),  # these fail for as long as the apiserver is starting
    fewest=3,
    control_plane_only=True,
)

ROWS = (
    CERTIFICATE_EXPIRED,
    CERTIFICATE_REJECTED,
    TOKEN_REJECTED,
    CACHE_FAILED,
    THROTTLED,
    APISERVER_UNREACHABLE,
    TIMED_OUT,
    SERVER_ERROR,
)
