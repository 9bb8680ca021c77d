"""A real kube-apiserver and etcd on loopback, with a webhook and a link to etcd that can be slowed."""

import base64
import contextlib
import http.client
import json
import socket
import socketserver
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from tests.support import free_port, is_listening
from tests.support.peers import program
from tests.support.process import Process
from tests.support.tls import Certificates

_ADMIN_TOKEN = "test-admin-token"


def _in_background(server):
    server.daemon_threads = True
    server.handle_error = lambda *_: None
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    return server


class Cluster(contextlib.ExitStack):
    def __init__(self, folder, tracing_port=None, verbosity=2):
        super().__init__()
        self.folder, self._tracing_port, self._verbosity = folder, tracing_port, verbosity
        self.etcd_delay = self.webhook_delay = 0
        self.port = free_port()
        self.certificates = Certificates(folder)
        self.log_path = folder / "kube-apiserver.log"

    def __enter__(self):
        super().__enter__()
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._start_apiserver(self._start_link(self._start_etcd()))
            on_failure.pop_all()
        return self

    def _start_etcd(self):
        port, peer = free_port(), f"http://127.0.0.1:{free_port()}"
        url = f"http://127.0.0.1:{port}"
        flags = [f"--listen-client-urls={url}", f"--advertise-client-urls={url}", f"--listen-peer-urls={peer}"]
        flags += [f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}", "--unsafe-no-fsync"]
        etcd = self.enter_context(Process([program("etcd"), *flags], self.folder / "etcd.log", cwd=self.folder))
        etcd.wait_until(lambda: is_listening(port))
        return port

    def _start_link(self, etcd_port):
        cluster = self

        def copy(source, sink, delayed):
            with contextlib.suppress(OSError):
                while data := source.recv(1 << 16):
                    if delayed and cluster.etcd_delay:  # all that waits is let through together, as after a slow fsync
                        time.sleep(cluster.etcd_delay)
                        with contextlib.suppress(BlockingIOError):
                            data += source.recv(1 << 20, socket.MSG_DONTWAIT)
                    sink.sendall(data)
                sink.shutdown(socket.SHUT_WR)

        class Link(socketserver.StreamRequestHandler):
            disable_nagle_algorithm = True

            def handle(self):
                with socket.create_connection(("127.0.0.1", etcd_port)) as etcd:
                    etcd.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=copy, args=(self.request, etcd, False), daemon=True).start()
                    copy(etcd, self.request, True)

        socketserver.ThreadingTCPServer.request_queue_size = 256
        link = _in_background(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Link))
        self.callback(link.shutdown)
        return link.server_address[1]

    def _start_apiserver(self, etcd_port):
        (self.folder / "tokens.csv").write_text(f"{_ADMIN_TOKEN},admin,1,system:masters\n")
        flags = {
            "v": self._verbosity,
            "etcd-servers": f"http://127.0.0.1:{etcd_port}",
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self.port,
            "endpoint-reconciler-type": "none",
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
        }
        if self._tracing_port:
            tracing = {"apiVersion": "apiserver.config.k8s.io/v1beta1", "kind": "TracingConfiguration"}
            tracing |= {"endpoint": f"127.0.0.1:{self._tracing_port}", "samplingRatePerMillion": 1_000_000}
            (self.folder / "tracing.yaml").write_text(yaml.safe_dump(tracing))
            flags["tracing-config-file"] = "tracing.yaml"
        command = [program("kube-apiserver"), *(f"--{key}={value}" for key, value in flags.items())]
        env = {"TZ": "UTC", "OTEL_BSP_SCHEDULE_DELAY": "300"}
        self.apiserver = self.enter_context(Process(command, self.log_path, env, cwd=self.folder))
        self.apiserver.wait_until(lambda: is_listening(self.port) and self.call("GET", "/readyz")[0] == 200, 120)

    def call(self, method, path, body=None, headers=None, pause=0):
        """The status, the answer and the audit id. `pause` is the time that the client takes over its body."""
        audit_id, data = str(uuid.uuid4()), b"" if body is None else json.dumps(body).encode()
        sent = {"Authorization": f"Bearer {_ADMIN_TOKEN}", "Audit-ID": audit_id, "Content-Length": len(data)}
        sent |= {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}

        def halves():
            yield data[:1]
            time.sleep(pause)
            yield data[1:]

        client = http.client.HTTPSConnection(
            "127.0.0.1", self.port, timeout=60, context=self.certificates.client_context()
        )
        with contextlib.closing(client):
            client.request(method, path, halves() if data else None, sent | (headers or {}))
            response = client.getresponse()
            text = response.read().decode()
        return response.status, json.loads(text) if text.startswith("{") else text, audit_id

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

    def kubeconfig(self, namespace, account):
        request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}
        _, answer, _ = self.call("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token", request)
        self.token = answer["status"]["token"]
        server = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": str(self.certificates.ca)}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.folder / "kubeconfig").write_text(yaml.safe_dump(config))
        return self.folder / "kubeconfig"

    def add_webhook(self, name, resources):
        cluster = self

        class Webhook(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                time.sleep(cluster.webhook_delay)
                review["response"] = {"uid": review.pop("request")["uid"], "allowed": True}
                body = json.dumps(review).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", len(body))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Webhook)
        server.socket = self.certificates.server_context(mutual=False).wrap_socket(server.socket, server_side=True)
        self.callback(_in_background(server).shutdown)
        authority = base64.b64encode(self.certificates.ca.read_bytes()).decode()
        webhook = {
            "name": name,
            "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}/validate", "caBundle": authority},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": resources}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 2,
        }
        kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
        self.create(kind | {"metadata": {"name": "policy"}, "webhooks": [webhook]})
        time.sleep(1.5)  # for the apiserver's informer to see it
