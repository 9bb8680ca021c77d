"""Ways to break a real control plane, at default verbosity and with kube-scheduler running.

Each function takes a folder, and returns the folder of logs once the fault shows in them. To keep some logs, run
`python -m tests.support.breakages FOLDER NAME...`.
"""

import base64
import contextlib
import http.client
import secrets
import shutil
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import trustme
import yaml

from tests.support import free_port, wait_for
from tests.support.cluster import WITH_ANNOTATIONS, Cluster, new_object

AGGREGATED_API = "v1beta1.metrics.k8s.io"
CONVERTED_RESOURCE = "widgets.example.com"
KMS_SOCKET = "kms-plugin.sock"

_SECRETS = "/api/v1/namespaces/default/secrets"
_CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"
_SECONDS_TO_SHOW = 90


def _default_cluster(folder, **options):
    return Cluster(folder, verbosity=0, version=WITH_ANNOTATIONS, **options)


@contextlib.contextmanager
def _scheduled_cluster(folder, **options):
    with _default_cluster(folder, **options) as cluster:
        cluster.start_scheduler()
        yield cluster


def _wait_for_lines(process, text, count=3, provoke=lambda: None):
    """Until the program has logged the text so often. `provoke` is a request that brings the fault out."""

    def has_logged():
        # The apiserver may cut off a request that times out, in place of answering it.
        with contextlib.suppress(OSError, http.client.HTTPException):
            provoke()
        return process.log.count(text) >= count

    wait_for(has_logged, _SECONDS_TO_SHOW, interval=0.3)


def _write_certificate(authority, folder, name, expired=False):
    not_after = datetime.now(UTC) + timedelta(days=-1 if expired else 1)
    certificate = authority.issue_cert("127.0.0.1", common_name=name, not_after=not_after)
    certificate.private_key_and_cert_chain_pem.write_to_path(folder / "leaf.pem")
    authority.cert_pem.write_to_path(folder / "authority.pem")


def _encrypt_secrets_with(provider, folder):
    """Returns the apiserver's flags. https://kubernetes.io/docs/tasks/administer-cluster/encrypt-data/"""
    config = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration"}
    config["resources"] = [{"resources": ["secrets"], "providers": [provider]}]
    (folder / "encryption.yaml").write_text(yaml.safe_dump(config))
    return {"encryption-provider-config": "encryption.yaml"}


def _new_key(name):
    return {"aescbc": {"keys": [{"name": name, "secret": base64.b64encode(secrets.token_bytes(32)).decode()}]}}


def healthy(folder):
    """A start, a little work, and a stop in the right order."""
    with _scheduled_cluster(folder) as cluster:
        for number in range(5):
            cluster.create(new_object("v1", "ConfigMap", f"settings-{number}"))
        for process in (cluster.scheduler, cluster.apiserver, cluster.etcd):
            process.terminate()
    return cluster.logs


def expired_client_certificate(folder):
    """The scheduler's own, as a year after `kubeadm init`."""
    _write_certificate(trustme.CA(), folder, "system:kube-scheduler", expired=True)
    with _default_cluster(folder, flags={"client-ca-file": "authority.pem"}) as cluster:
        cluster.start_scheduler({"client-certificate": "leaf.pem", "client-key": "leaf.pem"})
        _wait_for_lines(cluster.apiserver, "certificate has expired", count=20)
    return cluster.logs


def expired_etcd_certificate(folder):
    """etcd comes back from a restart with a certificate that has run out."""
    authority = trustme.CA()
    _write_certificate(authority, folder, "etcd")
    etcd = {"cert-file": "leaf.pem", "key-file": "leaf.pem"}
    with _scheduled_cluster(folder, flags={"etcd-cafile": "authority.pem"}, etcd=etcd) as cluster:
        cluster.etcd.kill()
        _write_certificate(authority, folder, "etcd", expired=True)
        cluster.etcd.start()
        _wait_for_lines(
            cluster.apiserver, "certificate has expired", 20, lambda: cluster.call("GET", f"{_SECRETS}/a?timeout=1s")
        )
    return cluster.logs


def full_etcd(folder):
    large = {"metadata": {"generateName": "large-"}, "data": {"blob": "x" * 900_000}}
    with _scheduled_cluster(folder, etcd={"quota-backend-bytes": 4_000_000}) as cluster:
        _wait_for_lines(cluster.apiserver, "space exceeded", 5, lambda: cluster.call("POST", _CONFIG_MAPS, large))
    return cluster.logs


def undecryptable_secrets(folder):
    """The key is replaced, where it should have been rotated."""
    with _scheduled_cluster(folder, flags=_encrypt_secrets_with(_new_key("first"), folder)) as cluster:
        cluster.create(new_object("v1", "Secret", "database", stringData={"colour": "green"}))
        cluster.apiserver.kill()
        cluster.start_apiserver(_encrypt_secrets_with(_new_key("second"), folder))
        cluster.wait_until_ready("/healthz/ping")
        _wait_for_lines(cluster.apiserver, "no matching key", 8, lambda: cluster.call("GET", f"{_SECRETS}/database"))
    return cluster.logs


def dead_kms_plugin(folder):
    """Nothing listens on the plugin's socket when the apiserver starts again."""
    plugin = {
        "kms": {"apiVersion": "v2", "name": "vault", "endpoint": f"unix://{folder / KMS_SOCKET}", "timeout": "1s"}
    }
    secret = {"metadata": {"name": "database"}}
    with _scheduled_cluster(folder) as cluster:
        cluster.apiserver.kill()
        cluster.start_apiserver(_encrypt_secrets_with(plugin, folder))
        cluster.wait_until_ready("/healthz/ping")
        _wait_for_lines(cluster.apiserver, "nil transformer", 5, lambda: cluster.call("POST", _SECRETS, secret))
    return cluster.logs


def dead_aggregated_api(folder):
    """metrics-server is registered, and nothing listens on its port."""
    version, _, group = AGGREGATED_API.partition(".")
    service = {"namespace": "kube-system", "name": "metrics-server", "port": free_port()}
    spec = {"group": group, "version": version, "service": service, "insecureSkipTLSVerify": True}
    spec |= {"groupPriorityMinimum": 100, "versionPriority": 100}
    with _scheduled_cluster(folder) as cluster:
        on_loopback = {"type": "ExternalName", "externalName": "localhost"}
        cluster.create(new_object("v1", "Service", "metrics-server", spec=on_loopback), "kube-system")
        cluster.create(new_object("apiregistration.k8s.io/v1", "APIService", AGGREGATED_API, spec=spec))
        _wait_for_lines(
            cluster.apiserver, "failing or missing response", 5, lambda: cluster.call("GET", f"/apis/{group}/{version}")
        )
    return cluster.logs


def dead_conversion_webhook(folder):
    plural, _, group = CONVERTED_RESOURCE.partition(".")
    schema = {"openAPIV3Schema": {"type": "object"}}
    versions = [{"name": name, "served": True, "storage": name == "v1", "schema": schema} for name in ("v1", "v2")]
    spec = {"group": group, "scope": "Cluster", "names": {"kind": "Widget", "plural": plural}, "versions": versions}
    with _scheduled_cluster(folder) as cluster:
        client = {"url": f"https://127.0.0.1:{free_port()}/convert", "caBundle": cluster.authority}
        webhook = {"clientConfig": client, "conversionReviewVersions": ["v1"]}
        spec["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        cluster.create(new_object("apiextensions.k8s.io/v1", "CustomResourceDefinition", CONVERTED_RESOURCE, spec=spec))
        widget = new_object(f"{group}/v1", "Widget", "first")

        def write_one_version_and_read_the_other():
            cluster.call("POST", f"/apis/{group}/v1/{plural}", widget)
            cluster.call("GET", f"/apis/{group}/v2/{plural}/first")

        _wait_for_lines(cluster.apiserver, "conversion webhook for", 8, write_one_version_and_read_the_other)
    return cluster.logs


def lost_leader_lease(folder):
    """Another holder takes the scheduler's lease, and the scheduler exits."""
    lease = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler"
    with _scheduled_cluster(folder) as cluster:
        taken = cluster.call("PATCH", lease, {"spec": {"holderIdentity": "another", "leaseDurationSeconds": 600}})
        assert taken.status == 200
        cluster.scheduler.popen.wait(_SECONDS_TO_SHOW)
    return cluster.logs


def failed_start(folder):
    """The apiserver is started again with a flag that names a missing file."""
    with _scheduled_cluster(folder) as cluster:
        cluster.apiserver.kill()
        cluster.start_apiserver({"audit-policy-file": "misspelt-policy.yaml"})
        cluster.apiserver.popen.wait(_SECONDS_TO_SHOW)
    return cluster.logs


if __name__ == "__main__":
    destination, *names = sys.argv[1:]
    for name in names:
        with tempfile.TemporaryDirectory() as work:
            shutil.copytree(globals()[name](Path(work)), Path(destination) / name, dirs_exist_ok=True)
