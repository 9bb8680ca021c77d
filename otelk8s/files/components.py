"""Tells from a log's own lines whether otelk8s can read it, and which program wrote it."""

import re

import msgspec

from otelk8s.klog.grammar import MARK

APISERVER = "kube-apiserver"

_QUOTE = r'\\{0,7}"'  # escaped once more by each envelope around it
# Keys of an audit event, of AKS's table and of GKE's entry. `auditID` would not do, since klog records have it too.
_AUDIT = re.compile(rf"stageTimestamp{_QUOTE}|StageReceivedTime{_QUOTE}|methodName{_QUOTE}: ?{_QUOTE}io\.k8s\.")
# "caller":"wal/wal.go:805" from etcd 3.5 on, and `2020-06-01 10:00:00.000000 W | etcdserver: ...` before.
_ETCD_PACKAGES = "etcdserver|etcdmain|etcdhttp|embed|wal|mvcc|rafthttp|v3rpc|txn|traceutil|membership|v3compactor"
_ETCD = re.compile(
    rf"caller{_QUOTE}: ?{_QUOTE}(?:{_ETCD_PACKAGES})/|logger{_QUOTE}: ?{_QUOTE}raft"
    rf"| [INWEC] \| (?:{_ETCD_PACKAGES})[:/]"
)
_ETCD_CLIENT = re.compile(rf"logger{_QUOTE}: ?{_QUOTE}etcd-client|/retry_interceptor\.go:")
_KINE = re.compile(rf"msg(?:=|{_QUOTE}: ?){_QUOTE}(?:Slow SQL|COMPACT |Compact failed|Kine available|Starting kine)")
# klog as JSON, and GKE's entries, from which the header has been taken.
_HEADERLESS_KLOG = re.compile(rf"ts{_QUOTE}: ?[\d.]{{10,30}}, ?{_QUOTE}caller|sourceLocation{_QUOTE}")
_RECORDS = (MARK, _AUDIT, _ETCD, _ETCD_CLIENT, _KINE, _HEADERLESS_KLOG)
_CALL_SITE = re.compile(r'[ /](\w{1,60})\.go:\d{1,9}[\]"]', re.ASCII)  # ` cacher.go:42]` or `"cacher/cacher.go:42"`


class Component(msgspec.Struct, frozen=True):
    """What only one program logs. Files of the libraries that they share, such as reflector.go, prove nothing."""

    name: str
    go_files: str = ""
    phrases: tuple[str, ...] = ()


_COMPONENTS = (
    Component(
        APISERVER,
        "cacher storage_rbac apf_controller available_controller remote_available_controller dispatcher"
        " crdregistration_controller autoregister_controller handler_proxy customresource_handler",
        ("external host was not specified", "quota admission added evaluator", "GuaranteedUpdate", ",verb:", " url:/"),
    ),
    Component(
        "kube-scheduler",
        "schedule_one scheduler generic_scheduler scheduling_queue eventhandlers",
        ("Starting Kubernetes Scheduler", "lease kube-system/kube-scheduler", "lock kube-system/kube-scheduler"),
    ),
    Component(
        "kube-controller-manager",
        "garbagecollector graph_builder node_lifecycle_controller replica_set deployment_controller job_controller"
        " daemon_controller namespace_controller resource_quota_monitor attach_detach_controller range_allocator",
        ("lease kube-system/kube-controller-manager", "lock kube-system/kube-controller-manager"),
    ),
    Component(
        "kubelet",
        "kubelet kubelet_node_status kubelet_pods kubelet_volumes kubelet_getters kuberuntime_manager pod_workers"
        " kuberuntime_container eviction_manager prober status_manager reconciler_common cpu_manager"
        " container_manager_linux pod_startup_latency_tracker volume_stat_calculator",
        ("Started kubelet", '"Kubelet version"', "by the Kubelet's --config flag", "failed to run Kubelet"),
    ),
    Component("kube-proxy", "proxier server_others"),
    Component("coredns", phrases=("] plugin/kubernetes: ", "] plugin/errors: ", "] plugin/ready: ", "CoreDNS-1.")),
)
# A file that is named for its program: kube-scheduler-cp-1.log or kubelet.log, but not kubelet-errors.log.
_FILE_NAME = re.compile(r"kube-(?:apiserver|scheduler|controller-manager|proxy)\b|coredns\b|(?:kubelet|k3s)(?=[._]|$)")
_K3S = ("Starting k3s v", "/var/lib/rancher/k3s/", "k3s is up and running")


def holds_records(text: str) -> bool:
    """Whether there is klog, an audit event, or a record of etcd, its client or kine, under any wrapping."""
    return any(pattern.search(text) for pattern in _RECORDS)


def is_audit_or_etcd(text: str) -> bool:
    return bool(_AUDIT.search(text) or _ETCD.search(text))


def component_of(text: str, file_name: str) -> str:
    """The program that these lines show, or else the one that their file is named for. Empty for none or several."""
    if _AUDIT.search(text):
        return APISERVER  # and look no further, since an event's body may quote any program
    go_files = set(_CALL_SITE.findall(text))
    names = {
        component.name
        for component in _COMPONENTS
        if not go_files.isdisjoint(component.go_files.split()) or any(phrase in text for phrase in component.phrases)
    }
    names |= {name for name, pattern in (("etcd", _ETCD), ("kine", _KINE)) if pattern.search(text)}
    if any(phrase in text for phrase in _K3S) and (len(names) != 1 or names == {"kine"}):
        return "k3s"  # one process that holds the whole control plane
    if names & {"etcd", "kine"} and MARK.search(text):
        return ""  # neither prints klog, so another program's lines are here too
    if not names and (named := _FILE_NAME.match(file_name)):
        return named[0]
    return names.pop() if len(names) == 1 else ""
