"""Every shell command in the docs is run, or is listed in doc_commands.CANNOT_RUN with its reason.

helm and kubectl talk to a real apiserver, and kubeadm makes a dry run.
"""

import json

import pytest
import yaml

from tests.support import ROOT
from tests.support.cluster import Cluster
from tests.support.doc_commands import Reader, blocks_of, why_not_run
from tests.support.kubernetes import Admin, manifests
from tests.support.peers import program
from tests.support.process import Process

PAGES = [page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))] if blocks_of(page)]
NODE_ADDRESS = "192.0.2.10"  # only written into a manifest

CLUSTER_CONFIGURATION = """\
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.33.4
apiServer:
  extraArgs: [{name: event-ttl, value: 2h}]
"""
OWN_FLUENT_BIT_VALUES = {
    "env": [{"name": "LOKI_TOKEN", "value": "mine"}],
    "tolerations": [{"key": "gpu", "operator": "Exists"}],
    "config": {"service": "[SERVICE]\n    flush 5\n"},
}


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    """A cluster as kubeadm leaves it. `kubectl delete --cascade=orphan` needs the garbage collector."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        admin = Admin(cluster)
        config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kubeadm-config"}}
        cluster.create(config_map | {"data": {"ClusterConfiguration": CLUSTER_CONFIGURATION}}, "kube-system")
        flags = ["--controllers=garbagecollector", "--leader-elect=false", "--secure-port=0"]
        command = [program("kube-controller-manager"), f"--kubeconfig={admin.env['KUBECONFIG']}", *flags]
        with Process(command, cluster.folder / "controller-manager.log"):
            yield admin


@pytest.fixture
def reader(tmp_path, admin):
    with Reader(tmp_path, admin.env | {"NODE_ADDRESS": NODE_ADDRESS}) as started:
        yield started
        for command, reason in started.not_run.items():
            print(f"not run, since {reason}: {command}")


def follow(reader, name):
    for block in blocks_of(ROOT / name):
        reader.follow(block)


WITH_A_TEST_OF_THEIR_OWN = {"audit-log.md", "collector.md", "fluent-bit.md", "gateway.md"}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name not in WITH_A_TEST_OF_THEIR_OWN], ids=lambda page: page.name
)
def test_a_pages_commands_succeed(reader, page):
    follow(reader, page)


def test_kubeadm_adds_the_audit_log_and_keeps_the_clusters_own_flags(reader):
    follow(reader, "docs/audit-log.md")
    (pod,) = manifests((reader.folder / "kubeadm" / "kube-apiserver.yaml").read_text())
    (container,) = pod["spec"]["containers"]
    assert {
        "--audit-policy-file=/etc/kubernetes/audit-policy.yaml",
        "--audit-log-path=/var/log/kubernetes/audit/audit.log",
        "--v=2",
        "--event-ttl=2h",
        f"--advertise-address={NODE_ADDRESS}",
    } <= set(container["command"])
    mounted = {mount["mountPath"] for mount in container["volumeMounts"]}
    assert {"/etc/kubernetes/audit-policy.yaml", "/var/log/kubernetes/audit"} <= mounted


def test_an_existing_fluent_bit_release_keeps_all_its_values(reader, admin):
    (reader.folder / "own.yaml").write_text(yaml.safe_dump(OWN_FLUENT_BIT_VALUES))
    namespaces = ["default", "logging"]
    for name in namespaces:
        flags = ["-n", name, "--create-namespace", "--values", reader.folder / "own.yaml"]
        admin.run("helm", "install", "fluent-bit", reader.folder / "fluent" / "fluent-bit", *flags)

    follow(reader, "docs/fluent-bit.md")

    def values_of(release, name):
        return json.loads(admin.run("helm", "get", "values", release, "-n", name, "-o", "json").stdout)

    for name in namespaces:
        assert values_of("fluent-bit", name) == OWN_FLUENT_BIT_VALUES
    cluster_name, node_name = values_of("otelk8s-tap", "logging")["env"]
    assert cluster_name == {"name": "CLUSTER_NAME", "value": "prod"}
    assert node_name["name"] == "NODE_NAME"


def test_the_gateway_collector_is_installed(reader, admin):
    follow(reader, "docs/collector.md")
    shipped = admin.get("/api/v1/namespaces/logging/configmaps/gateway-collector")["data"]
    pod = admin.get("/apis/apps/v1/namespaces/logging/statefulsets/gateway-collector")["spec"]["template"]["spec"]
    (collector,) = pod["containers"]
    assert collector["args"] == ["--config", *(f"/etc/collector/{name}" for name in shipped)]


def test_the_gateway_is_installed_and_its_queue_is_given_more_room(reader, admin):
    install, *changes = blocks_of(ROOT / "docs" / "gateway.md")
    reader.follow(install)
    admin.bind_claim("queue-otelk8s-0", "otelk8s", "2Gi")
    for block in changes:
        reader.follow(block)
    (claim,) = admin.get("/apis/apps/v1/namespaces/otelk8s/statefulsets/otelk8s")["spec"]["volumeClaimTemplates"]
    config = yaml.safe_load(admin.get("/api/v1/namespaces/otelk8s/configmaps/otelk8s")["data"]["otelk8s.yaml"])
    assert claim["spec"]["resources"]["requests"]["storage"] == "10Gi"
    assert int(config["queue"]["max_bytes"]) == 5 * 2**30


def test_a_command_that_is_neither_run_nor_listed_is_an_error():
    with pytest.raises(AssertionError, match="neither run nor listed"):
        why_not_run("sudo terraform apply")


@pytest.mark.parametrize("line", ["otelk8s report --no-such-flag a.log", "otelk8s validate config/gone.yaml | cat"])
def test_a_wrong_command_is_an_error(reader, line):
    (reader.folder / "page.md").write_text(f"```sh\n{line}\n```\n")
    with pytest.raises(AssertionError, match="failed"):
        follow(reader, reader.folder / "page.md")
