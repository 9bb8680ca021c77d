"""Records in which a program of the control plane says that it starts, is ready, or was told to stop."""

import re

from otelk8s.model.records import Record
from otelk8s.model.sources import Source

STARTED = "k8s.process.started"
SERVING = "k8s.process.serving"
STOPPING = "k8s.process.stopping"

# The scheduler and the controller managers each begin so. One start of k3s therefore logs it several times.
FIRST_WORDS = "Generated self-signed cert in-memory"

_EVENTS = {
    "Version: v": STARTED,
    "Build information": STARTED,  # from 1.38
    "Starting Kubernetes Scheduler": STARTED,
    FIRST_WORDS: STARTED,
    "Starting k3s ": STARTED,
    "Starting rke2 ": STARTED,
    "starting an etcd server": STARTED,
    "etcdmain: etcd Version: ": STARTED,  # up to 3.4
    "Serving securely on ": SERVING,
    "ready to serve client requests": SERVING,  # etcd
    "etcd data store connection OK": SERVING,  # k3s and RKE2
    "Shutting down kubernetes service endpoint reconciler": STOPPING,
    "Shutting down APIServiceRegistrationController": STOPPING,
    "Shutting down DynamicServingCertificateController": STOPPING,
    "[graceful-termination] shutdown event": STOPPING,
    "Stopped listening on ": STOPPING,
    "Requested to terminate": STOPPING,
    "Received signal to terminate": STOPPING,  # OpenShift
    "Shutdown request received": STOPPING,  # k3s
    "received signal; shutting down": STOPPING,  # etcd
    "pkg/osutil: received ": STOPPING,  # up to 3.4
}
_EVENT_OPENINGS = tuple(_EVENTS)
ETCD_HAS_PEERS = "starting remote peer"
# kube-controller-manager starts with `"Starting" version="v1.30.1"`.
LIFECYCLE_OPENINGS = (*_EVENT_OPENINGS, "Starting", "FLAG: --v=", ETCD_HAS_PEERS)

_VERBOSITY = re.compile(r'FLAG: --v="?(?P<level>[0-9]{1,3})')
# These run several programs of the control plane in one process.
_DISTRIBUTIONS = ("k3s", "k3d", "rke2", "k0s", "kubelite", "microk8s", "hyperkube")
_CONTROL_PLANE = (
    "apiserver",
    "etcd",
    "kine",
    "konnectivity",
    "kube-scheduler",
    "kube-controller-manager",
    "cloud-controller-manager",
)
_CONTROL_PLANE_PROGRAM = re.compile("|".join((*_CONTROL_PLANE, *_DISTRIBUTIONS)))


def message_of(record: Record) -> str:
    """A JSON or logfmt record of etcd, its client or kine keeps its whole line as its body, and its words in `msg`."""
    if record.attributes and "msg" in record.attributes and record.message == record.text:
        return str(record.attributes["msg"])
    return record.message


def lifecycle_event(record: Record) -> str:
    """The record's event name, or "" if it is none of these."""
    message = message_of(record)
    if message == "Starting" and "version" in (record.attributes or ()):
        return STARTED
    if not message.startswith(_EVENT_OPENINGS):
        return ""
    return next(event for opening, event in _EVENTS.items() if message.startswith(opening))


def stated_verbosity(record: Record) -> int | None:
    match = _VERBOSITY.match(record.message)
    return int(match["level"]) if match else None


def program_of(source: Source) -> str:
    """The name of the program that wrote a log, or "" where nothing tells it."""
    program = source.service or source.container
    return "" if program.startswith("unknown_service") else program


def runs_apiserver(source: Source) -> bool:
    return any(name in program_of(source) for name in ("apiserver", *_DISTRIBUTIONS))


def may_be_control_plane(source: Source) -> bool:
    """False only for a log that is known to be another program's, such as a kubelet's or an application's."""
    program = program_of(source)
    return not program or _CONTROL_PLANE_PROGRAM.search(program) is not None
