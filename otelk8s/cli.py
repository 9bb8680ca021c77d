"""The command line. Each command loads only the libraries that it needs."""

import contextlib
import logging
import os
import sys
from collections.abc import Mapping
from enum import StrEnum
from importlib import metadata, resources
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from otelk8s import config
from otelk8s.commands import Failed
from otelk8s.model.events import log
from otelk8s.model.settings import Settings, UsageError
from otelk8s.model.text import printable

app = typer.Typer(
    help="Turns kube-apiserver's klog output into OpenTelemetry traces and structured logs.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Protocol = StrEnum("Protocol", {"GRPC": "grpc", "HTTP": "http/protobuf"})
Steps = StrEnum("Steps", ["events", "spans"])
QueueKind = StrEnum("QueueKind", ["disk", "memory"])

Files = Annotated[list[str] | None, Argument(metavar="[FILE|-]...", help="Logs to read; standard input if none.")]
Endpoint = Annotated[str | None, Option(metavar="URL", help="The OTLP backend; http:// means no TLS.")]
ProtocolFlag = Annotated[Protocol | None, Option(help="grpc by default.")]
Signals = Annotated[str | None, Option(metavar="traces,logs", help="What to export; both by default.")]
Cluster = Annotated[str | None, Option(metavar="NAME", help="For records that name no cluster.")]
Node = Annotated[str | None, Option(metavar="NAME", help="For records that name no node.")]
Service = Annotated[str | None, Option(metavar="NAME", help="For records that name no service.")]
Timezone = Annotated[str | None, Option(metavar="ZONE", help="For input that does not show its zone; UTC by default.")]
Year = Annotated[int | None, Option(metavar="YYYY", help="For input that does not show its year.")]
StepsFlag = Annotated[Steps | None, Option(help="Steps as span events (the default) or as child spans.")]
Redact = Annotated[list[str] | None, Option(metavar="FIELD", help="Hide client, names, or any field. Repeatable.")]
ConfigFile = Annotated[Path | None, Option("--config", metavar="FILE", help="YAML; flags beat it.")]
StateDir = Annotated[str | None, Option(metavar="DIR", help="The queue's directory. Keep it off etcd's disk.")]
Html = Annotated[Path | None, Option(metavar="FILE", help="Write one self-contained page.")]


def _listen(what: str, port: int) -> Any:
    return Option(metavar="HOST:PORT", help=f"{what}, or off. 127.0.0.1:{port} by default.")


_PLACES = {
    **{
        name: name
        for name in ("cluster", "node", "service", "timezone", "year", "steps", "redact", "include", "console")
    },
    **{name: f"exporter.{name}" for name in ("endpoint", "protocol", "signals")},
    **{name: f"receivers.{name}.listen" for name in ("forward", "otlp_grpc", "otlp_http")},
    "admin": "admin.listen",
    "state_dir": "queue.state_dir",
    "queue": "queue.kind",
    "queue_max_bytes": "queue.max_bytes",
}


def _settings(arguments: Mapping[str, Any]) -> Settings:
    """A command's arguments, laid over its config file."""
    flags = {place: arguments[name] for name, place in _PLACES.items() if arguments.get(name) not in (None, False, [])}
    if signals := flags.get("exporter.signals"):
        flags["exporter.signals"] = [signal.strip() for signal in signals.split(",")]
    return config.load(
        arguments.get("config_file"), {key: str(v) if isinstance(v, StrEnum) else v for key, v in flags.items()}
    )


def _names(files: list[str] | None) -> list[str]:
    if not files and sys.stdin.isatty():
        raise UsageError("name a log file, or pipe one in; `otelk8s demo` needs none")
    return files or ["-"]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"otelk8s {metadata.version('otelk8s')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
def convert(
    files: Files = None,
    endpoint: Endpoint = None,
    protocol: ProtocolFlag = None,
    signals: Signals = None,
    cluster: Cluster = None,
    node: Node = None,
    service: Service = None,
    timezone: Timezone = None,
    year: Year = None,
    steps: StepsFlag = None,
    redact: Redact = None,
    shift_to_now: Annotated[
        bool, Option("--shift-to-now", help="Move an old log's times so that it ends now.")
    ] = False,
) -> None:
    """Files or standard input to OTLP: to --endpoint, or as JSON lines on standard output."""
    settings = _settings(locals())
    from otelk8s.commands.convert import convert

    convert(_names(files), settings, shift_to_now=shift_to_now)


@app.command()
def report(
    files: Files = None,
    html: Html = None,
    json: Annotated[bool, Option("--json", help="Write the same facts as JSON.")] = False,
    since: Annotated[str | None, Option(metavar="TIME", help="RFC 3339, or a duration before now such as 2h.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="The same, for the end.")] = None,
    min_duration: Annotated[
        str, Option(metavar="DURATION", help="Only requests at least this slow, such as 2s.")
    ] = "0s",
    resource: Annotated[str, Option(metavar="NAME", help="Only requests for this resource, such as pods.")] = "",
    audit_id: Annotated[str, Option(metavar="ID", help="Only the request with this audit id or trace id.")] = "",
    slowest: Annotated[int, Option(min=0, metavar="N", help="How many waterfalls to draw.")] = 3,
    jaeger_url: Annotated[str, Option(metavar="URL", help="Link the page's traces to this Jaeger.")] = "",
    grafana_url: Annotated[str, Option(metavar="URL", help="Or to this Grafana.")] = "",
    cluster: Cluster = None,
    node: Node = None,
    service: Service = None,
    timezone: Timezone = None,
    year: Year = None,
    redact: Redact = None,
) -> None:
    """What was slow, and why."""
    settings = _settings(locals())
    from otelk8s.analysis.findings import Findings
    from otelk8s.commands import report as work
    from otelk8s.report.facts import Filters
    from otelk8s.report.links import trace_link
    from otelk8s.report.terminal import Terminal

    zone, link = config.zone_of(settings.timezone), trace_link(jaeger_url, grafana_url)
    period = {
        key: work.read_moment(f"--{key}", text, zone) for key, text in (("since", since), ("until", until)) if text
    }
    if len(period) == 2 and period["since"] > period["until"]:
        raise UsageError("--since is after --until")
    if html and html.exists() and any(Path(name).exists() and html.samefile(name) for name in files or ()):
        raise UsageError("--html names the page to write, and this is one of the logs")
    filters = Filters(work.read_duration("--min-duration", min_duration), resource, audit_id)
    facts, inputs = work.read_facts(_names(files), settings, Findings(**period), filters)
    if html:
        work.write_html(facts, html, link)
    if json:
        work.write_json(facts)
    elif not html:
        Terminal().report(facts, slowest)
    inputs.check()


@app.command()
def serve(
    config_file: ConfigFile = None,
    endpoint: Endpoint = None,
    protocol: ProtocolFlag = None,
    signals: Signals = None,
    forward: Annotated[str | None, _listen("Where Forward comes in", 24224)] = None,
    otlp_grpc: Annotated[str | None, _listen("Where OTLP over gRPC comes in", 14317)] = None,
    otlp_http: Annotated[str | None, _listen("Where OTLP over HTTP comes in", 14318)] = None,
    admin: Annotated[str | None, _listen("Health, metrics and the status page", 9464)] = None,
    include: Annotated[
        list[str] | None, Option(metavar="NAMESPACE/CONTAINER", help="Globs to process. Repeatable.")
    ] = None,
    state_dir: StateDir = None,
    queue: Annotated[QueueKind | None, Option(help="disk by default.")] = None,
    queue_max_bytes: Annotated[int | None, Option(metavar="BYTES", help="1 GiB by default.")] = None,
    console: Annotated[bool, Option("--console", help="Draw each trace as a waterfall.")] = False,
    cluster: Cluster = None,
    node: Node = None,
    service: Service = None,
    timezone: Timezone = None,
    year: Year = None,
    steps: StepsFlag = None,
    redact: Redact = None,
) -> None:
    """Take records by Forward, OTLP or Kafka, and export spans and logs."""
    settings = _settings(locals())
    from otelk8s.commands.serve import serve

    serve(settings)


@app.command()
def demo(endpoint: Endpoint = None, protocol: ProtocolFlag = None, signals: Signals = None, html: Html = None) -> None:
    """The whole path on a bundled log of a real kube-apiserver under injected faults."""
    settings = _settings({**locals(), "cluster": "otelk8s-demo", "node": "control-plane-1"})
    from otelk8s.commands.demo import demo

    with resources.as_file(resources.files("otelk8s") / "sample" / "kube-apiserver.log") as sample:
        demo(str(sample), settings, html, send=bool(endpoint))


@app.command()
def validate(file: Annotated[Path, Argument(metavar="FILE", help="A config file for serve.")]) -> None:
    """Check a config file."""
    from otelk8s.gateway.checks import check

    exporters = ", ".join(check(config.load(file, {}))) or "none, so serve needs --endpoint or --console"
    print(printable(f"{file} is valid; exporters: {exporters}"))


@app.command()
def resend(
    config_file: ConfigFile = None, endpoint: Endpoint = None, protocol: ProtocolFlag = None, state_dir: StateDir = None
) -> None:
    """Send again what a backend refused. It is safe beside a running serve."""
    settings = _settings(locals())
    from otelk8s.commands.resend import resend

    resend(settings, to_one_endpoint=bool(endpoint))


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "false")
    logging.basicConfig(format="otelk8s: %(message)s", level=logging.ERROR)
    log.setLevel(logging.INFO)
    with contextlib.suppress(AttributeError):
        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="otelk8s")
    except (UsageError, Failed, OSError) as error:
        for line in str(error).split("\n"):
            log.error("%s", printable(line))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except Exception as error:
        if os.environ.get("OTELK8S_DEBUG"):
            raise
        log.error("an internal error, %s; OTELK8S_DEBUG=1 shows where, for a bug report", printable(repr(error), 300))
        sys.exit(1)
