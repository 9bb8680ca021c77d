"""The config file, flags and variables."""

import os

import pytest

from otelk8s import config
from otelk8s.exporters.targets import resolve_targets
from otelk8s.gateway.checks import check
from otelk8s.model.settings import UsageError


@pytest.fixture
def load(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL")]:
        monkeypatch.delenv(name)

    def loaded(text, flags=None, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        (tmp_path / "config.yaml").write_text(text)
        return config.load(tmp_path / "config.yaml", flags or {})

    return loaded


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("queue: {max_bytes: 2 gigs}", "queue.max_bytes: expected `int"),
        ("clustre: a", "clustre: no such key; did you mean cluster?"),
        ("exporters: {a: {endpiont: x}}", "exporters.a.endpiont: no such key; did you mean endpoint?"),
        ("exporters: {a: {protocol: http}}", "exporters.a.protocol: must be one of"),
        ("exporters: {a: {signals: [metrics]}}", "exporters.a.signals[0]: must be one of logs, traces"),
        ("exporters: {a: {headers: {a: b}}}", "exporters.a.endpoint: missing"),
        ("exporters: {a: {endpoint: 'ftp://x'}}", "write a URL such as"),
        ("exporters: {a: {endpoint: 'http://localhost:14317'}}", "own receivers.otlp_grpc"),
        (
            "exporters: {a: {endpoint: '127.0.0.1:7', protocol: forward}}\nreceivers: {forward: {listen: '0.0.0.0:7'}}",
            "would loop",
        ),
        ("exporters: {a: {endpoint: 'https://x', tls: {ca_file: /none}}}", "exporters.a.tls: cannot load /none"),
        ("queue: {max_bytes: lots}", "queue.max_bytes: expected `int"),
        ("queue: 5", "queue: expected keys and values"),
        ("receivers: {forward: {listen: nowhere}}", "receivers.forward.listen: 'nowhere' is not an address"),
        ("receivers: {forward: {listen: '127.0.0.1:9464'}}", "has the same address"),
        ("receivers: {forward: {tls: {cert_file: /none, key_file: /none}}}", "receivers.forward.tls: cannot load"),
        (
            "receivers: {forward: {shared_key: '${env:UNSET_KEY}'}}",
            "receivers.forward.shared_key: the variable UNSET_KEY is not set",
        ),
        ("receivers: {forward: {listen: off}, otlp_grpc: {listen: off}, otlp_http: {listen: off}}", "every one is off"),
        ("timezone: Mars/Olympus", "timezone: 'Mars/Olympus' is no zone"),
        ("include: [kube-apiserver]", "NAMESPACE/CONTAINER"),
        ("a: [secret", "is not YAML, at line 1"),
        ("- a", "must hold keys and values"),
    ],
)
def test_an_error_names_the_key_and_the_fix(load, text, message):
    with pytest.raises(UsageError) as error:
        check(load(text))
    assert message in str(error.value)
    assert "secret" not in str(error.value)


def test_a_variable_is_never_read_as_yaml(load):
    settings = load(
        "cluster: ${env:NAME}\nnode: ${env:NONE:-n}\nqueue: {max_bytes: '${env:SIZE}'}", NAME="a: [b", SIZE="7"
    )
    assert (settings.cluster, settings.node, settings.queue.max_bytes) == ("a: [b", "n", 7)


def test_flags_beat_the_file_which_beats_variables(load):
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": "http://variable:1",
        "OTEL_RESOURCE_ATTRIBUTES": "k8s.cluster.name=variable,a=b",
    }

    def resolved(text, flags=None):
        settings = load(text, flags, **variables)
        (signals,) = resolve_targets(settings).values()
        return signals["traces"].url, config.defaults_of(settings, for_files=False).attributes["k8s.cluster.name"]

    file = "cluster: file\nexporters: {mine: {endpoint: 'http://file:1'}}"
    assert resolved("") == ("http://variable:1", "variable")
    assert resolved(file) == ("http://file:1", "file")
    assert resolved(file, {"exporter.endpoint": "http://flag:1", "cluster": "flag"}) == ("http://flag:1", "flag")


def test_the_standard_variables(load):
    names = {
        "ENDPOINT": "http://base:4318/otlp/",
        "LOGS_ENDPOINT": "http://logs:1/own",
        "PROTOCOL": "http/protobuf",
        "HEADERS": "Authorization=Bearer%20x, team=a",
        "TRACES_COMPRESSION": "gzip",
        "TIMEOUT": "2500",
    }
    targets = resolve_targets(load("", **{f"OTEL_EXPORTER_OTLP_{name}": value for name, value in names.items()}))[
        "default"
    ]
    assert [(each.url, each.exporter.compression, each.exporter.timeout_seconds) for each in targets.values()] == [
        ("http://base:4318/otlp/v1/traces", "gzip", 2.5),
        ("http://logs:1/own", "none", 2.5),
    ]
    assert targets["logs"].exporter.headers == {"authorization": "Bearer x", "team": "a"}


def test_one_backends_credentials_do_not_go_to_another(load):
    text = "exporters: {default: {endpoint: 'http://a:1'}, other: {endpoint: 'http://b:1'}}"
    targets = resolve_targets(load(text, OTEL_EXPORTER_OTLP_HEADERS="key=secret"))
    assert [each["traces"].exporter.headers for each in targets.values()] == [{"key": "secret"}, {}]


def test_a_variable_may_leave_out_env(load):
    assert load("cluster: ${NAME}", NAME="prod").cluster == "prod"


def test_a_secret_whose_variable_is_unset_is_an_error_and_not_the_secret(load):
    with pytest.raises(UsageError, match="UNSET_TOKEN is not set"):
        load("receivers: {otlp_http: {bearer_token: '${UNSET_TOKEN}'}}")


def test_two_dollars_are_one(load):
    assert load("cluster: $${NAME}", NAME="prod").cluster == "${NAME}"


@pytest.mark.parametrize(("size", "count"), [("2Gi", 2**31), ("512MiB", 2**29), ("1.5G", 1_500_000_000), ("77", 77)])
def test_a_size_may_have_a_unit(load, size, count):
    assert load(f"queue: {{max_bytes: {size}}}").queue.max_bytes == count
    assert load("", {"queue.max_bytes": size}).queue.max_bytes == count
