"""The config file's keys. docs/configuration.md is made from these descriptions."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from otelk8s.model.limits import MIB, Limits
from otelk8s.model.log_settings import Logs
from otelk8s.model.receivers import Receivers
from otelk8s.model.sections import ClientTls, Listen, Section

LogLevel = Literal["debug", "info", "warning", "error"]
OtlpSignal = Literal["traces", "logs"]
Protocol = Literal["grpc", "http/protobuf", "forward"]


class Exporter(Section, frozen=True):
    endpoint: Annotated[str, Meta(description="A URL; `http://` (for `forward`, `tcp://`) means no TLS")] = ""
    protocol: Annotated[Protocol | None, Meta(description="`grpc` unless set; `forward` sends records back")] = None
    signals: Annotated[tuple[OtlpSignal, ...], Meta(min_length=1, description="What to send by OTLP")] = (
        "traces",
        "logs",
    )
    headers: Annotated[dict[str, str], Meta(description="Sent with each request")] = {}
    bearer_token_file: Annotated[str, Meta(description="A token, read again for each request")] = ""
    compression: Annotated[Literal["gzip", "none"] | None, Meta(description="`none` unless set")] = None
    timeout_seconds: Annotated[
        Annotated[float, Meta(gt=0)] | None, Meta(description="For one request; 10 unless set")
    ] = None
    max_batch_bytes: Annotated[int, Meta(gt=0, description="The largest request, before compression")] = 2 * MIB
    tls: ClientTls = field(default_factory=ClientTls)
    shared_key: Annotated[str, Meta(description="`forward` only: the receiver's key")] = ""
    tag_prefix: Annotated[str, Meta(min_length=1, description="`forward` only: put before each record's tag")] = (
        "normalized."
    )


class Queue(Section, frozen=True):
    kind: Annotated[Literal["disk", "memory"], Meta(description="`memory` loses what it holds in a crash")] = "disk"
    state_dir: Annotated[str, Meta(description="`$XDG_STATE_HOME/otelk8s` unless set. Keep it off etcd's disk")] = ""
    max_bytes: Annotated[
        Annotated[int, Meta(gt=0)] | None, Meta(description="1 GiB on disk and 64 MiB in memory, unless set")
    ] = None
    when_full: Annotated[
        Literal["push_back", "drop_oldest"], Meta(description="`drop_oldest` drops logs before traces")
    ] = "push_back"
    dead_letter_bytes: Annotated[int, Meta(gt=0, description="When this is full, refused data stays in the queue")] = (
        64 * MIB
    )


class Admin(Section, frozen=True):
    listen: Listen = "127.0.0.1:9464"
    jaeger_url: Annotated[str, Meta(description="The status page links its traces to this Jaeger")] = ""
    grafana_url: Annotated[str, Meta(description="Or to this Grafana, whose Tempo data source has the uid `tempo`")] = (
        ""
    )
    silent_seconds: Annotated[
        float,
        Meta(gt=0, description="How long a source may be silent before the status is red; an audit log, a third"),
    ] = 900
    metrics_exporter: Annotated[str, Meta(description="Also send the process's own metrics to this OTLP exporter")] = ""


class Kubernetes(Section, frozen=True):
    enabled: Annotated[bool, Meta(description="Look up the cluster, nodes and pods in the Kubernetes API")] = False
    kubeconfig: Annotated[str, Meta(description="The pod's service account, or the usual kubeconfig, unless set")] = ""
    refresh_seconds: Annotated[float, Meta(gt=0, description="How long an answer is used before it is asked again")] = (
        600
    )


class Join(Section, frozen=True):
    enabled: Annotated[bool, Meta(description="Make a trace of each slow or failed request from all its logs")] = True
    slow_ms: Annotated[int, Meta(gt=0, description="A request that takes longer is traced")] = 500
    failed_per_second: Annotated[
        int, Meta(ge=0, description="The most quick 429 and 5xx answers that are traced, for each cluster")
    ] = 20
    wait_seconds: Annotated[float, Meta(gt=0, description="How long a request waits for its other parts")] = 5
    max_bytes: Annotated[int, Meta(gt=0, description="Memory for waiting parts; past it, the oldest go out early")] = (
        32 * MIB
    )


class Settings(Section, frozen=True):
    cluster: Annotated[str, Meta(description="For records that name no cluster")] = ""
    node: Annotated[str, Meta(description="For records that name no node. Leave it unset on a gateway")] = ""
    service: Annotated[str, Meta(description="For records that name no service or container")] = ""
    resource: Annotated[dict[str, str], Meta(description="Further default resource attributes")] = {}
    include: Annotated[tuple[str, ...], Meta(description="`NAMESPACE/CONTAINER` globs to process; all if empty")] = ()
    pass_unmatched: Annotated[
        bool, Meta(description="Pass on, unchanged, the OTLP records that `include` does not match")
    ] = False
    timezone: Annotated[str, Meta(description="For input that does not show its zone")] = "UTC"
    year: Annotated[
        Annotated[int, Meta(ge=1980, le=2200)] | None, Meta(description="For input that does not show its year")
    ] = None
    steps: Annotated[Literal["events", "spans"], Meta(description="Steps as span events or as child spans")] = "events"
    trace_id_from_audit_id: Annotated[bool, Meta(description="Turn off where clients reuse audit ids")] = True
    shorten_block_logs: Annotated[bool, Meta(description="Keep only the first line of a block that became a span")] = (
        False
    )
    redact: Annotated[tuple[str, ...], Meta(description="`client`, `names`, `users`, or the key of any field")] = ()
    hold_seconds: Annotated[float, Meta(gt=0, description="How long a part of a block waits for the rest")] = 90
    shutdown_seconds: Annotated[float, Meta(ge=0, description="How long SIGTERM waits for the queue to drain")] = 10
    console: Annotated[bool, Meta(description="Draw each trace on standard output")] = False
    log_level: Annotated[LogLevel, Meta(description="The least severe of otelk8s's own messages to print")] = "info"
    logs: Logs = field(default_factory=Logs)
    join: Join = field(default_factory=Join)
    receivers: Receivers = field(default_factory=Receivers)
    exporters: dict[str, Exporter] = {}
    queue: Queue = field(default_factory=Queue)
    admin: Admin = field(default_factory=Admin)
    kubernetes: Kubernetes = field(default_factory=Kubernetes)
    limits: Limits = field(default_factory=Limits)


class Target(Struct, frozen=True):
    """Where and how one signal of one exporter is sent, once flags, file and variables are laid together."""

    url: str
    protocol: Protocol
    exporter: Exporter
    explicit: bool = False  # the URL was given for this signal alone


def main_exporter(protocols: Mapping[Any, Any]) -> str:
    """Flags and variables go to the only OTLP exporter, or else to the one named `default`."""
    names = [name for name, protocol in protocols.items() if protocol != "forward"]
    return str(names[0]) if len(names) == 1 else "default"


class UsageError(ValueError):
    """A flag, key or variable that is wrong. The message names it and the fix."""


def address_of(listen: str | bool) -> tuple[str, int] | None:
    if listen in ("off", False):
        return None
    host, colon, port = str(listen).rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and int(port) < 65536) or "/" in host:
        raise ValueError(f"{listen!r} is not an address: write HOST:PORT, such as 127.0.0.1:24224, or off")
    return host.strip("[]") or "0.0.0.0", int(port)


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
