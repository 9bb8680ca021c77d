"""Failures of etcd and of kine, as they log them and as the apiserver's client of them does."""

import re

from msgspec.structs import replace

from otelk8s.evidence.failure import Failure

_CLIENT = ("addrConn.createTransport failed", "retrying of unary invoker failed", "[-]etcd")
_CLIENT_OPENINGS = ("[core] ", "grpc: addrConn", "etcd check failed", "etcd,", "etcd-readiness")
# The apiserver also uses gRPC to reach a collector of traces, on port 4317.
_NOT_ETCD = (":4317", "operation was canceled")
# {Addr: "127.0.0.1:2379", ...}, or the same over several lines as JSON, or: dial tcp 192.0.2.1:2379: i/o timeout
_ADDRESS = re.compile(r'(?:Addr"?: "|dial tcp |->|connect to \{(?:https://)?)(?P<address>[\w.\[\]:-]{1,253}:\d{1,5})')
_TLS_ERRORS = ("x509: ", "tls: bad certificate", "tls: expired certificate", "tls: unknown certificate", "tls: certif")

QUOTA_EXCEEDED = Failure(
    event="k8s.etcd.quota_exceeded",
    cause="etcd",
    reason="quota",
    weight="outage",
    title="etcd is over its size quota and refuses writes",
    next_check="Find the resource that fills it (apiserver_storage_objects). Then compact and defragment each "
    "member or raise --quota-backend-bytes, and run etcdctl alarm disarm.",
    sample="etcdserver: mvcc: database space exceeded",
    cues=(
        "database space exceeded",
        "exceeded backend quota",
        "alarm=NOSPACE",
        "alarm NOSPACE",
        "ALARM NOSPACE",
        "etcdserver: no space",
    ),
    unless=("alarm disarmed", "/health excluded alarm"),
    as_plain_text="also",
)
DISK_FULL = Failure(
    event="k8s.etcd.disk_full",
    cause="etcd",
    reason="disk",
    weight="outage",
    title="etcd's disk is full",
    next_check="Free space on the volume that holds the datastore's files.",
    sample="failed to preallocate space when creating a new WAL: no space left on device",
    cues=("no space left on device", "database or disk is full"),
    also=("WAL", "etcd", "/member/", "database or disk is full"),
    control_plane_only=True,
)
CORRUPT = Failure(
    event="k8s.etcd.corrupt",
    cause="etcd",
    weight="outage",
    title="etcd's data is corrupt",
    next_check="Replace the damaged member, or restore the datastore from a snapshot.",
    sample="etcdserver: corrupt cluster",
    cues=(
        "etcdserver: corrupt cluster",
        "alarm=CORRUPT",
        "found different hash values from remote peer",
        "database disk image is malformed",
    ),
    unless=("alarm disarmed",),
    control_plane_only=True,
)
CERTIFICATE_REJECTED = Failure(
    event="k8s.etcd.certificate_rejected",
    cause="etcd",
    reason="certificate",
    weight="outage",
    title="TLS to etcd fails on a certificate",
    next_check="Check the dates, names and CA of etcd's serving and peer certificates and of the apiserver's "
    "--etcd-certfile (kubeadm certs check-expiration), and the nodes' clocks.",
    sample='grpc: addrConn.createTransport failed to connect to {Addr: "127.0.0.1:2379"}. Err: x509: certificate '
    "has expired or is not yet valid",
    cues=(*_CLIENT, "health check for peer", "prober detected unhealthy status", "failed to reach the peer URL"),
    also=_TLS_ERRORS,
    unless=_NOT_ETCD,
    names=_ADDRESS,
    info_openings=_CLIENT_OPENINGS,
    control_plane_only=True,
)
CLIENT_REJECTED = replace(
    CERTIFICATE_REJECTED,
    event="k8s.etcd.client_rejected",
    weight="fault",  # the client may be any tool, and not the apiserver
    title="TLS connections that etcd rejects over a certificate",
    sample="rejected connection on client endpoint: remote error: tls: bad certificate",
    cues=("rejected connection",),
    info_openings=("embed: rejected connection",),
    as_plain_text="also",
    fewest=3,
    slows_requests=False,
)
MEMBER_REMOVED = Failure(
    event="k8s.etcd.member_removed",
    cause="etcd",
    weight="outage",
    title="etcd member that was removed from its cluster",
    next_check="It cannot rejoin with its old data. Empty its data directory, and then run etcdctl member add.",
    sample="the member has been permanently removed from the cluster",
    cues=("has been permanently removed from the cluster",),
)
LEADER_CHANGED = Failure(
    event="k8s.etcd.leader_changed",
    cause="etcd",
    reason="election",
    title="etcd lost its leader",
    next_check="Writes wait until a leader is elected. Read the old leader's log: look for a restart, a slow disk "
    "or CPU starvation there, and check the network between members and that most of them are up.",
    sample="raft.node: a5e9a3dfe6d74b49 lost leader e5408daa059151be at term 2",
    cues=(
        " lost leader ",
        " changed leader from ",
        "etcdserver: leader changed",
        "etcdserver: no leader",
        "due to previous leader failure",
        "/health false; no leader",
        "failed to publish local member to cluster through raft",
    ),
    also=("raft.node: ", "etcdserver: ", "/health", "through raft"),
    info_openings=("raft.node: ", "raft: "),
    usual_at_start=True,
    as_plain_text="also",
)
DISK_SLOW = Failure(
    event="k8s.etcd.disk_slow",
    cause="etcd",
    reason="disk",
    title="etcd stall from a slow disk",
    next_check="Check the disk under etcd's data directory: etcd_disk_wal_fsync_duration_seconds, its IOPS limit, "
    "and what else writes to it.",
    sample="slow fdatasync",
    cues=("slow fdatasync", "sync duration of"),
    control_plane_only=True,
    as_plain_text="also",
)
SQL_SLOW = Failure(
    event="k8s.etcd.sql_slow",
    cause="etcd",
    title="slow SQL in kine, which stands in for etcd",
    next_check="Check the database behind kine: its disk and load, the size of the kine table, and that "
    "compaction keeps up.",
    sample="Slow SQL (started: 2023-07-26 13:15:58 +0000 UTC) (total time: 1.67s): INSERT INTO kine(name)",
    cues=("Slow SQL", "database is locked"),
    info_openings=("Slow SQL",),
    as_plain_text="also",
    control_plane_only=True,
)
SQL_FAILED = Failure(
    event="k8s.etcd.sql_failed",
    cause="etcd",
    title="failing database behind kine, which stands in for etcd",
    next_check="Check that the database is up and takes connections from this node.",
    sample="error while range on /registry/health : dial tcp 192.0.2.9:5432: connect: connection refused",
    cues=("\nerror while range on ", "\nerror in txn", "\nfail to list latest changes", "\nfailed to ping connection"),
    unless=("context canceled", "has been compacted", "future revision"),
    fewest=3,
    control_plane_only=True,
)
NETWORK_FAILED = Failure(
    event="k8s.etcd.network_failed",
    cause="etcd",
    reason="network",
    weight="outage",
    title="etcd does not answer over the network",
    next_check="Check that the member's machine is up, and the route, firewall and DNS between the apiserver and it.",
    sample="retrying of unary invoker failed: read tcp 192.0.2.15:45274->192.0.2.16:2379: read: connection timed out",
    cues=_CLIENT,
    also=(
        "i/o timeout",
        "connection timed out",
        "no route to host",
        "is unreachable",
        "no such host",
        "keepalive ping",
    ),
    unless=_NOT_ETCD,
    names=_ADDRESS,
    control_plane_only=True,
    usual_at_start=True,
)
UNREACHABLE = Failure(
    event="k8s.etcd.unreachable",
    cause="etcd",
    weight="outage",
    title="etcd refuses or drops connections",
    next_check="Check that etcd runs and listens at that address. Its own log says why it stopped or turned the "
    "connection down.",
    sample='grpc: addrConn.createTransport failed to connect to {Addr: "127.0.0.1:2379"}: connection refused',
    cues=_CLIENT,
    also=("connection refused", "connection reset", "handshake failed", "server stopped", ": EOF"),
    unless=(*_NOT_ETCD, "dial unix ", "context canceled", "use of closed network connection"),
    names=_ADDRESS,
    fewest=2,
    control_plane_only=True,
    usual_at_start=True,
)
SOCKET_UNREACHABLE = replace(
    UNREACHABLE,
    event="k8s.etcd.socket_unreachable",
    sample="transport: Error while dialing: dial unix kine.sock: connect: connection refused",
    cues=("dial unix ",),
    also=("kine.sock", "etcd"),  # any other socket is a plugin's or the container runtime's
    unless=_NOT_ETCD,
)
NOT_READY = Failure(
    event="k8s.etcd.not_ready",
    cause="etcd",
    weight="outage",
    title="etcd that k3s or RKE2 goes on waiting for",
    next_check="Read etcd's own log, and check that most of its members are up and can reach each other.",
    sample="Failed to test data store connection: context deadline exceeded",
    cues=("Failed to test data store connection", "Failed to test etcd connection"),
    info_openings=("Failed to test ",),
    fewest=4,
    usual_at_start=True,
)
TIMED_OUT = Failure(
    event="k8s.etcd.timed_out",
    cause="etcd",
    sample="etcdserver: request timed out",
    cues=("etcdserver: request timed out", "etcdserver: too many requests", "timed out waiting for read index"),
    usual_at_start=True,
)
PEER_UNREACHABLE = Failure(
    event="k8s.etcd.peer_unreachable",
    cause="etcd",
    weight="hint",
    title="etcd member that its peers cannot reach",
    next_check="Run etcdctl endpoint status --cluster, and check that member and the network to its peer port.",
    sample="prober detected unhealthy status: dial tcp 192.0.2.12:2380: connect: connection refused",
    cues=(
        "prober detected unhealthy status",
        "health check for peer",
        "failed to reach the peer URL",
        "(overloaded network)",
        "cluster ID mismatch",
    ),
    names=_ADDRESS,
    fewest=4,
    as_plain_text="also",
    usual_at_start=True,
)
CLOCK_DRIFT = Failure(
    event="k8s.etcd.clock_drift",
    cause="etcd",
    title="etcd members whose clocks disagree",
    next_check="Check time synchronization on each member's node. A member that is very slow to answer looks the same.",
    sample="prober found high clock drift",
    cues=("prober found high clock drift", "the clock difference against peer"),
    fewest=3,
    slows_requests=False,
)
ELECTION_HELD = replace(
    LEADER_CHANGED,
    event="k8s.etcd.election_held",
    weight="hint",  # every start holds one
    sample="raft.node: a5e9a3dfe6d74b49 elected leader e5408daa059151be at term 9",
    cues=(" is starting a new election at term", " elected leader "),
    also=(" at term ",),
    fewest=4,
)
HEARTBEAT_LATE = Failure(
    event="k8s.etcd.heartbeat_late",
    cause="etcd",
    weight="hint",
    sample="leader failed to send out heartbeat on time; took too long, leader is overloaded likely from slow disk",
    cues=("failed to send out heartbeat on time",),
    fewest=10,
    as_plain_text="also",
    control_plane_only=True,
)
SLOW_WRITE = Failure(
    event="k8s.etcd.slow_write",
    cause="etcd",
    weight="hint",
    sample="apply request took too long request=header:<ID:1 > txn:<compare:<target:MOD > >",
    cues=("apply request took too long", ") to execute"),
    also=("header:<",),
    fewest=10,
    as_plain_text="also",
    control_plane_only=True,
)
SLOW_CALL = Failure(
    event="k8s.etcd.slow_call",
    cause="etcd",
    weight="hint",
    sample="waiting for ReadIndex response took too long, retrying",
    cues=(
        "apply request took too long",
        "read-only range request",
        "waiting for ReadIndex response took too long",
        "ignored out-of-date read index response",
        "timed out sending read state",
        "\nrequest stats",
    ),
    fewest=10,
    as_plain_text="also",
    control_plane_only=True,
)
CLIENT_GAVE_UP = Failure(
    event="k8s.etcd.client_gave_up",
    cause="etcd",
    weight="symptom",  # a request that spent its deadline elsewhere fails in the etcd client too
    title="calls to etcd that ran out of time",
    sample="retrying of unary invoker failed: rpc error: code = DeadlineExceeded desc = context deadline exceeded",
    cues=("retrying of unary invoker failed", "[-]etcd"),
    also=("DeadlineExceeded", "deadline exceeded", "code = Unavailable", "[-]etcd failed: reason withheld"),
    fewest=3,
    control_plane_only=True,
    usual_at_start=True,
)

ROWS = (
    QUOTA_EXCEEDED,
    DISK_FULL,
    CORRUPT,
    CERTIFICATE_REJECTED,
    CLIENT_REJECTED,
    MEMBER_REMOVED,
    LEADER_CHANGED,
    DISK_SLOW,
    SQL_SLOW,
    SQL_FAILED,
    NETWORK_FAILED,
    UNREACHABLE,
    SOCKET_UNREACHABLE,
    NOT_READY,
    TIMED_OUT,
    PEER_UNREACHABLE,
    CLOCK_DRIFT,
    ELECTION_HELD,
    HEARTBEAT_LATE,
    SLOW_WRITE,
    SLOW_CALL,
    CLIENT_GAVE_UP,
)
