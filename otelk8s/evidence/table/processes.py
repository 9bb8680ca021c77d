"""Failures that end a program of the control plane."""

import re

from msgspec.structs import replace

from otelk8s.evidence.failure import Failure

# open /etc/kubernetes/pki/sa.key: no such file or directory
_FILE = re.compile(r"\b(?:open|stat|read) (?P<file>[^\s:\"]{1,300}): (?:no such file|permission denied|is a directory)")

LEASE_LOST = Failure(
    event="k8s.process.lease_lost",
    cause="restart",
    reason="lease",
    title="exit after losing the leader lease",
    next_check="It could not renew its lease in time, and exits by design. Look for a slow or unreachable apiserver "
    "or etcd just before, and for CPU starvation on its node.",
    sample="failed to renew lease kube-system/kube-scheduler: timed out waiting for the condition",
    cues=("eaderelection lost", "leader election lost", "ailed to renew lease", "lost master"),
    names=re.compile(r"(?:to renew lease |lock=)(?P<lease>[\w.-]{1,253}/[\w.-]{1,253})"),
    info_openings=("failed to renew lease", "Failed to renew lease"),
    control_plane_only=True,
)
NO_STORAGE_AT_START = Failure(
    event="k8s.process.start_failed_on_etcd",
    cause="restart",
    reason="failed_start",
    weight="outage",
    title="failed start, with no connection to etcd",
    next_check="Check that etcd runs, and the apiserver's --etcd-servers, --etcd-cafile and --etcd-certfile.",
    sample="Error creating leases: error creating storage factory: context deadline exceeded",
    cues=("error creating storage factory", "Unable to create storage backend", "Error creating leases"),
    control_plane_only=True,
)
START_FAILED = Failure(
    event="k8s.process.start_failed",
    cause="restart",
    reason="failed_start",
    weight="outage",
    title="failed start",
    next_check="The program gave up with the error that is quoted. Correct the flag, file or port that it names; a "
    "static pod's flags and mounts are in /etc/kubernetes/manifests.",
    sample="command failed: open /etc/kubernetes/pki/sa.key: no such file or directory",
    cues=("\ncommand failed", "\ndiscovery failed", "\nfailed to start etcd", "\nfailed to verify flags"),
    unless=("finished without leader elect",),
    names=_FILE,
    control_plane_only=True,
)
KUBELET_START_FAILED = replace(
    START_FAILED,
    event="k8s.kubelet.start_failed",
    next_check="The kubelet gave up with the error that is quoted. Until it runs, nothing starts the node's pods.",
    sample="failed to run Kubelet: running with swap on is not supported",
    cues=("ailed to run kubelet", "failed to run Kubelet"),
    control_plane_only=False,
)
START_REFUSED = replace(
    START_FAILED,
    event="k8s.process.start_refused",
    sample="Error: unknown flag: --insecure-port",
    cues=("\nError: ", "\nerror: ", "]: Error: ", "flag provided but not defined"),
    # The first ones are kubectl's and Docker's own, pasted with a log.
    unless=("You must be logged in", "http2: ", "unexpected EOF", "No such container", "finished without leader elect"),
    as_plain_text="only",
)
OUT_OF_MEMORY = Failure(
    event="k8s.process.out_of_memory",
    cause="restart",
    reason="memory",
    weight="outage",
    title="crash for lack of memory",
    next_check="Look for large lists just before, and at the memory of the node and the program's limit.",
    sample="fatal error: runtime: out of memory",
    cues=("runtime: out of memory", "runtime: cannot allocate memory"),
    as_plain_text="only",
    control_plane_only=True,
)
KILLED_FOR_MEMORY = replace(
    OUT_OF_MEMORY,
    event="k8s.process.oom_killed",
    title="OOM kill",
    sample="Out of memory: Killed process 1234 (kube-apiserver) total-vm:9000000kB",
    cues=("ut of memory: Killed process", "killed by the OOM killer", "result 'oom-kill'"),  # the kernel's, systemd's
    also=("kube-apiserver", "(etcd)", "etcd.service", "k3s", "rke2", "kubelite", "kube-controller", "kube-scheduler"),
    control_plane_only=False,
)
OUT_OF_FILES = Failure(
    event="k8s.process.out_of_files",
    cause="unknown",
    weight="outage",
    title="too many open files",
    next_check="The program cannot take or make connections. Look for a client that leaks them, and at the limits on "
    "open files and inotify instances.",
    sample="http: Accept error: accept tcp [::]:6443: accept4: too many open files; retrying in 1s",
    cues=("too many open files",),
    info_openings=("http: Accept error",),
    slows_requests=False,
    control_plane_only=True,
)
RECOVERED_PANIC = Failure(
    event="k8s.request.panic",
    cause="unknown",
    title="panic in a handler or controller",
    next_check="The program logged the panic and may have gone on. Search the Kubernetes issues for the first "
    "function in its stack.",
    sample="Observed a panic: runtime error: invalid memory address or nil pointer dereference",
    cues=("Observed a panic", "http2: panic serving", "http: panic serving"),
    unless=("killing connection/stream", "abort Handler"),  # the way that a timed-out response is ended
    info_openings=("http2: panic serving", "http: panic serving"),
    slows_requests=False,
    control_plane_only=True,
)
PANIC = Failure(
    event="k8s.process.panic",
    cause="restart",
    reason="panic",
    weight="outage",
    title="crash with a panic",
    next_check="Read the stack below the panic, and search the program's issues for its first function.",
    sample="panic: runtime error: invalid memory address or nil pointer dereference",
    cues=("\npanic: ", "\nfatal error: "),
    as_plain_text="only",
    control_plane_only=True,
)
FATAL = Failure(
    event="k8s.process.fatal_error",
    cause="restart",
    reason="fatal",
    weight="outage",
    title="exit on a fatal error",
    next_check="The fatal error that is quoted says why it exited. Read the errors just before it too.",
    sample='PostStartHook "rbac/bootstrap-roles" failed: unable to initialize roles: timed out waiting',
    cues=("\nPostStartHook ", "\nFATA["),  # and any record whose severity is FATAL. k3s writes the second to a terminal
    also=(" failed: ", "FATA["),
    as_plain_text="also",
    names=_FILE,
    control_plane_only=True,
)

ROWS = (
    NO_STORAGE_AT_START,
    LEASE_LOST,
    START_FAILED,
    KUBELET_START_FAILED,
    START_REFUSED,
    OUT_OF_MEMORY,
    KILLED_FOR_MEMORY,
    OUT_OF_FILES,
    RECOVERED_PANIC,
    PANIC,
    FATAL,
)
