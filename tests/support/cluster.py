"""A real control plane on loopback: kube-apiserver, etcd and, if asked for, kube-scheduler."""

import base64
import contextlib
import http.client
import json
import time
import uuid
from typing import NamedTuple

import yaml

from tests.support import ROOT, free_port, is_listening, wait_for
from tests.support.etcd import Etcd, Link, as_flags, in_background
from tests.support.peers import CACHE
from tests.support.process import Process
from tests.support.tls import Certificates
from tests.support.webhook import Webhook

# 1.34.3 writes no latency annotations in its audit log: https://github.com/kubernetes/kubernetes/issues/135684
WITH_ANNOTATIONS, WITHOUT_ANNOTATIONS = "1.33.4", "1.34.3"
_INSTALLED_IN = {WITH_ANNOTATIONS: "conda-1.33", WITHOUT_ANNOTATIONS: "conda"}
_SECONDS_TO_START = 120


class User(NamedTuple):
    name: str
    token: str
    agent: str = ""


class Answer(NamedTuple):
    status: int
    body: dict | str
    audit_id: str


ADMIN = User("admin", "test-admin-token")
SCHEDULER = User("system:kube-scheduler", "test-scheduler-token")


class Cluster(contextlib.ExitStack):
    """Every log is in `logs`. The audit log has the shipped policy. `flags` are the apiserver's, and `etcd` etcd's."""

    def __init__(self, folder, tracing_port=None, verbosity=2, *, version=WITHOUT_ANNOTATIONS, flags=None, etcd=None):
        super().__init__()
        self.folder, self.logs, self._version = folder, folder / "logs", version
        self.logs.mkdir(parents=True, exist_ok=True)
        self.log_path, self.audit_path = self.logs / "kube-apiserver.log", self.logs / "audit.log"
        self.port = free_port()
        self.certificates = Certificates(folder)
        self.authority = base64.b64encode(self.certificates.ca.read_bytes()).decode()
        self.etcd = Etcd(folder, self.logs / "etcd.log", etcd)
        self.link, self.webhook = Link(self.etcd.port), Webhook(self.certificates)
        self._flags = self._apiserver_flags(verbosity, tracing_port) | (flags or {})

    def __enter__(self):
        super().__enter__()
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.enter_context(self.etcd)
            for server in (self.link, self.webhook):
                self.callback(in_background(self.enter_context(server)).shutdown)
            self.start_apiserver()
            self.wait_until_ready()
            on_failure.pop_all()
        return self

    def _apiserver_flags(self, verbosity, tracing_port):
        """Writes the files that they name, too. Paths are relative, so that no log holds one of this machine."""
        (self.folder / "tokens.csv").write_text(
            f"{ADMIN.token},{ADMIN.name},1,system:masters\n{SCHEDULER.token},{SCHEDULER.name},2\n"
        )
        (self.folder / "audit-policy.yaml").write_text((ROOT / "config/kubernetes/audit-policy.yaml").read_text())
        flags = {
            "v": verbosity,
            "etcd-servers": f"{self.etcd.scheme}://127.0.0.1:{self.link.port}",
            "bind-address": "127.0.0.1",
            "advertise-address": "192.0.2.1",  # only written down; an Endpoints object may not hold a loopback address
            "secure-port": self.port,
            "service-cluster-ip-range": "198.51.100.0/24",
            "cert-dir": "certs",
            "tls-cert-file": "cert.pem",
            "tls-private-key-file": "key.pem",
            "token-auth-file": "tokens.csv",
            "authorization-mode": "RBAC",
            "disable-admission-plugins": "ServiceAccount",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": "cert.pem",
            "service-account-signing-key-file": "key.pem",
            "audit-policy-file": "audit-policy.yaml",
            "audit-log-path": self.audit_path.relative_to(self.folder),
        }
        if tracing_port:
            tracing = {"apiVersion": "apiserver.config.k8s.io/v1beta1", "kind": "TracingConfiguration"}
            tracing |= {"endpoint": f"127.0.0.1:{tracing_port}", "samplingRatePerMillion": 1_000_000}
            (self.folder / "tracing.yaml").write_text(yaml.safe_dump(tracing))
            flags["tracing-config-file"] = "tracing.yaml"
        return flags

    def _run(self, name, flags):
        binary = CACHE / _INSTALLED_IN[self._version] / "bin" / name
        assert binary.exists(), f"{name} {self._version} is missing: run tests/peers/install"
        env = {"TZ": "UTC", "OTEL_BSP_SCHEDULE_DELAY": "300"}
        return self.enter_context(Process([binary, *as_flags(flags)], self.logs / f"{name}.log", env, cwd=self.folder))

    def start_apiserver(self, flags=None):
        """It can be started again after it has stopped, with other flags. Its log goes on in the same file."""
        self.apiserver = self._run("kube-apiserver", self._flags | (flags or {}))

    def wait_until_ready(self, path="/readyz"):
        self.apiserver.wait_until(
            lambda: is_listening(self.port) and self.call("GET", path).status == 200, _SECONDS_TO_START
        )
        wait_for(lambda: self.call("GET", "/api/v1/namespaces/default").status == 200, _SECONDS_TO_START)

    def start_scheduler(self, credentials=None, flags=None):
        """With its own token it soon holds its lease. `credentials` are a kubeconfig's `user`."""
        path = self._write_kubeconfig("scheduler.conf", credentials or {"token": SCHEDULER.token})
        self.scheduler = self._run("kube-scheduler", {"kubeconfig": path.name, "secure-port": 0} | (flags or {}))
        if not credentials:
            self.scheduler.wait_until(lambda: "acquired lease" in self.scheduler.log, _SECONDS_TO_START)

    def call(self, method, path, body=None, headers=None, pause=0, user=ADMIN):
        """`pause` is the time that the client takes over its body."""
        audit_id, data = str(uuid.uuid4()), b"" if body is None else json.dumps(body).encode()
        sent = {"Authorization": f"Bearer {user.token}", "Audit-ID": audit_id, "Content-Length": len(data)}
        sent |= {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        sent |= {"User-Agent": user.agent} if user.agent else {}

        def halves():
            yield data[:1]
            time.sleep(pause)
            yield data[1:]

        client = http.client.HTTPSConnection(
            "127.0.0.1", self.port, timeout=70, context=self.certificates.client_context()
        )
        with contextlib.closing(client):
            client.request(method, path, halves() if data else None, sent | (headers or {}))
            response = client.getresponse()
            text = response.read().decode()
        return Answer(response.status, json.loads(text) if text.startswith("{") else text, audit_id)

    def path_of(self, manifest, namespace):
        prefix = f"/apis/{manifest['apiVersion']}" if "/" in manifest["apiVersion"] else "/api/v1"
        status, discovered, _ = self.call("GET", prefix)
        assert status == 200, manifest["apiVersion"]
        resource = next(
            each for each in discovered["resources"] if each["kind"] == manifest["kind"] and "/" not in each["name"]
        )
        namespace = manifest["metadata"].get("namespace", namespace)
        return f"{prefix}{f'/namespaces/{namespace}' if resource['namespaced'] else ''}/{resource['name']}"

    def create(self, manifest, namespace="default", query=""):
        status, answer, _ = self.call("POST", self.path_of(manifest, namespace) + query, manifest)
        assert status == 201, answer
        return answer

    def _token_of(self, namespace, account):
        request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}
        answer = self.call("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token", request)
        return answer.body["status"]["token"]

    def kubeconfig(self, namespace, account):
        self.token = self._token_of(namespace, account)
        return self._write_kubeconfig("kubeconfig", {"token": self.token})

    def _write_kubeconfig(self, name, credentials):
        server = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": str(self.certificates.ca)}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": credentials}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.folder / name).write_text(yaml.safe_dump(config))
        return self.folder / name

    def add_user(self, namespace, account, version="v1.0.0"):
        """A service account that may do anything. Its namespace is made if need be."""
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
        self.create(new_object("v1", "ServiceAccount", account), namespace)
        rbac, subject = "rbac.authorization.k8s.io", {"kind": "ServiceAccount", "name": account, "namespace": namespace}
        role = {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"}
        self.create(new_object(f"{rbac}/v1", "ClusterRoleBinding", account, roleRef=role, subjects=[subject]))
        name, agent = f"system:serviceaccount:{namespace}:{account}", f"{account}/{version} (linux/amd64)"
        user = User(name, self._token_of(namespace, account), agent)
        wait_for(lambda: self.call("GET", f"/api/v1/namespaces/{namespace}", user=user).status == 200)
        return user

    def add_small_priority_level(self, namespace):
        """The namespace's service accounts then share three seats and one queue.

        https://kubernetes.io/docs/concepts/cluster-administration/flow-control/
        """
        api = "flowcontrol.apiserver.k8s.io/v1"
        queue = {"type": "Queue", "queuing": {"queues": 1, "handSize": 1, "queueLengthLimit": 50}}
        limits = {"nominalConcurrencyShares": 1, "lendablePercent": 0, "borrowingLimitPercent": 0}
        level = {"type": "Limited", "limited": limits | {"limitResponse": queue}}
        self.create(new_object(api, "PriorityLevelConfiguration", namespace, spec=level))
        rule = {
            "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": namespace, "name": "*"}}],
            "resourceRules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"]}],
        }
        schema = {"priorityLevelConfiguration": {"name": namespace}, "matchingPrecedence": 8000, "rules": [rule]}
        self.create(new_object(api, "FlowSchema", namespace, spec=schema))
        # The apiserver writes a condition when it has taken the schema into use.
        wait_for(lambda: self.call("GET", f"/apis/{api}/flowschemas/{namespace}").body["status"].get("conditions"))

    def add_webhook(self, name, resources):
        """`webhook.delay` then slows every write of these resources, of which `configmaps` must be one."""
        webhook = {
            "name": name,
            "clientConfig": {"url": self.webhook.url, "caBundle": self.authority},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": resources}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 10,
        }
        api = "admissionregistration.k8s.io/v1"
        self.create(new_object(api, "ValidatingWebhookConfiguration", "policy", webhooks=[webhook]))
        probe = new_object("v1", "ConfigMap", "probe")
        wait_for(lambda: self.create(probe, query="?dryRun=All") and self.webhook.calls, interval=0.2)


def new_object(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}
