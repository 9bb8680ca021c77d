"""What each cause is called, and what to check next."""

import msgspec


class Wording(msgspec.Struct, frozen=True):
    one: str
    many: str
    next_check: str


CAUSES = {
    "etcd": Wording(
        "etcd stall",
        "etcd stalls",
        "Check etcd's disk (etcd_disk_wal_fsync_duration_seconds), its leader changes, and the network to it.",
    ),
    "webhook": Wording(
        "slow or failing webhook",
        "slow or failing webhooks",
        "Check the pods behind the webhook's service, and its timeoutSeconds and failurePolicy.",
    ),
    "cache": Wording(
        "wait for the watch cache",
        "waits for the watch cache",
        "Look for large lists, a restart just before, and a watch that lags behind etcd.",
    ),
    "kms": Wording(
        "slow encryption at rest", "slow encryption at rest", "Check the KMS plugin's log and its key service."
    ),
    "client": Wording(
        "slow client",
        "slow clients",
        "The apiserver was waiting for the client: check that client's CPU and the network to it.",
    ),
    "serialization": Wording(
        "costly encoding",
        "costly encoding",
        "Have the client page its lists (limit=) and ask for protobuf, and check the apiserver's CPU.",
    ),
    "response": Wording(
        "slow response",
        "slow responses",
        "The log does not divide encoding from a slow reader: check the size of the lists, then the client.",
    ),
    "restart": Wording(
        "restart", "restarts", "Read the last records before it, and look for an OOM kill or a failed probe."
    ),
    "unknown": Wording(
        "slowness that the log does not explain",
        "slowness that the log does not explain",
        "The blocks do not show where the time went. At --v=4 they print every step.",
    ),
}

CAVEAT = "The log holds only the slow requests (over 500 ms), and none of their time in authentication or queues."
