"""Forward and OTLP messages, as shippers send them."""

import contextlib
import http.client
import socket
import struct
import uuid

import grpc
import msgpack
from google.protobuf import json_format
from opentelemetry.exporter.otlp.proto.common._internal import _encode_attributes, _encode_value
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from tests.support.logs import rfc3339

TAG = "kube.apiserver"


def kubernetes(node="node-1", container="kube-apiserver", namespace="kube-system"):
    """What Fluent Bit's filter adds for a kubeadm static pod."""
    config_hash = "0f1e2d3c4b5a69788796a5b4c3d2e1f0"
    return {
        "pod_name": f"{container}-{node}",
        "namespace_name": namespace,
        "pod_id": "3c1d7e90-5a2b-4c6d-9e8f-0a1b2c3d4e5f",
        "labels": {"component": container, "tier": "control-plane"},
        "annotations": {
            "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint": "192.0.2.1:6443",
            "kubernetes.io/config.hash": config_hash,
            "kubernetes.io/config.mirror": config_hash,
            "kubernetes.io/config.seen": "2025-03-14T09:00:00.123456789Z",
            "kubernetes.io/config.source": "file",
        },
        "host": node,
        "pod_ip": "192.0.2.1",
        "container_name": container,
        "docker_id": "ab" * 32,
        "container_hash": f"images.example.com/{container}@sha256:{'cd' * 32}",
        "container_image": f"images.example.com/{container}:v1.28.13",
    }


def event_time(instant):
    return msgpack.ExtType(0, struct.pack(">II", *divmod(instant, 10**9)))


def enriched(instant, line, metadata=None):
    return {
        "time": rfc3339(instant),
        "stream": "stderr",
        "_p": "F",
        "log": line,
        "kubernetes": metadata or kubernetes(),
    }


def entries(stamped, metadata=None):
    metadata = metadata or kubernetes()
    return [[[event_time(instant), {}], enriched(instant, line, metadata)] for instant, line in stamped]


def chunk(stamped, tag=TAG, metadata=None):
    return msgpack.packb([tag, entries(stamped, metadata), {"chunk": uuid.uuid4().hex}])


def connect(port, tls=None, seconds=20, peer="127.0.0.1"):
    connection = socket.create_connection(("127.0.0.1", port), seconds, (peer, 0))
    return tls.wrap_socket(connection, server_hostname="localhost") if tls else connection


def answer(connection):
    """The next message from the receiver; None where it closed the connection."""
    with contextlib.suppress(ConnectionError):
        if data := connection.recv(4096):
            return msgpack.unpackb(data)
    return None


def send(port, message, tls=None):
    """Whether the message was acknowledged."""
    try:
        with connect(port, tls) as connection:
            connection.sendall(message)
            return "ack" in (answer(connection) or {})
    except TimeoutError:
        raise
    except OSError:
        return False


def otlp_request(stamped, resource=None, attributes=lambda instant, line: {}, scope=""):
    request = ExportLogsServiceRequest()
    group = request.resource_logs.add(resource={"attributes": _encode_attributes(resource or {})})
    records = group.scope_logs.add(scope={"name": scope}).log_records
    for instant, line in stamped:
        records.add(
            time_unix_nano=instant, body=_encode_value(line), attributes=_encode_attributes(attributes(instant, line))
        )
    return request.SerializeToString()


def as_json(request):
    return json_format.MessageToJson(ExportLogsServiceRequest.FromString(request)).encode()


def post(port, body, headers=None, tls=None, path="/v1/logs"):
    client = (
        http.client.HTTPSConnection("127.0.0.1", port, context=tls)
        if tls
        else http.client.HTTPConnection("127.0.0.1", port)
    )
    with contextlib.closing(client):
        client.request("POST", path, body, {"Content-Type": "application/x-protobuf"} | (headers or {}))
        response = client.getresponse()
        response.body = response.read()
        return response


def export(port, body, credentials=None, **options):
    """The gRPC status code of one request."""
    address = f"127.0.0.1:{port}"
    with grpc.secure_channel(address, credentials) if credentials else grpc.insecure_channel(address) as channel:
        try:
            channel.unary_unary("/opentelemetry.proto.collector.logs.v1.LogsService/Export")(
                body, timeout=20, **options
            )
        except grpc.RpcError as error:
            return error.code()
    return grpc.StatusCode.OK
