"""An OTLP backend on loopback that keeps what it takes, and fails as it is told to."""

import contextlib
import gzip
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from tests.support import free_port, wait_for
from tests.support.otlp import Output

_SERVICES = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
}


@dataclass
class Answer:
    status: object = 200  # an HTTP status or a gRPC code
    retry_after: int | None = None
    body: bytes = b""


@dataclass
class Received:
    signal: str
    body: bytes
    headers: dict
    time: float
    taken: bool = False


class Backend:
    """`answer` is given each request, and returns an Answer, or None to take it."""

    def __init__(self, protocol="http/protobuf", answer=lambda request: None, tls=None, port=None):
        self.protocol, self.answer, self._tls = protocol, answer, tls
        self.port = port or free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.flags = ["--endpoint", self.url, "--protocol", protocol]
        self.config = {"endpoint": self.url, "protocol": protocol}
        self.requests = []
        self._output, self._decoded, self._taken = Output(), 0, []
        self._stop = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._stop = self._start_grpc() if self.protocol == "grpc" else self._start_http()

    def stop(self):
        if self._stop:
            self._stop()
        self._stop = None

    @property
    def is_up(self):
        return self._stop is not None

    def keep(self, request):
        self._taken.append(request)

    @property
    def output(self):
        while self._decoded < len(self._taken):
            request = self._taken[self._decoded]
            if request.signal in _SERVICES:
                self._output.add(request.signal, request.body)
            self._decoded += 1
        return self._output

    def wait(self, logs=0, spans=0, seconds=30):
        wait_for(lambda: len(self.output.logs) >= logs and len(self.output.spans) >= spans, seconds)
        return self.output

    def _handle(self, signal, body, headers):
        request = Received(signal, body, headers, time.monotonic())
        self.requests.append(request)
        answer = self.answer(request) or Answer()
        if answer.status == 200:
            request.taken = True
            self.keep(request)
        return answer

    def _start_http(self):
        backend, connections = self, set()

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                connections.add(self.connection)
                length = int(self.headers["Content-Length"])
                body = self.rfile.read(length)
                if len(body) < length:
                    raise ConnectionError
                body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
                headers = {key.lower(): value for key, value in self.headers.items()} | {"path": self.path}
                answer = backend._handle(self.path.rpartition("/")[2], body, headers)
                self.send_response(answer.status)
                if answer.retry_after is not None:
                    self.send_header("Retry-After", answer.retry_after)
                self.send_header("Content-Type", "application/x-protobuf")
                self.send_header("Content-Length", len(answer.body))
                self.end_headers()
                self.wfile.write(answer.body)

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        server.handle_error = lambda *_: None  # senders get killed
        if self._tls:
            server.socket = self._tls.server_context().wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()

        def stop():
            server.shutdown()
            server.server_close()
            for connection in list(connections):
                with contextlib.suppress(OSError):
                    connection.shutdown(2)

        return stop

    def _start_grpc(self):
        def handler(signal):
            def export(body, call):
                answer = self._handle(signal, body, dict(call.invocation_metadata()))
                if answer.status == 200:
                    return answer.body
                if answer.retry_after is not None:
                    status = Status()
                    status.details.add().Pack(RetryInfo(retry_delay={"seconds": answer.retry_after}))
                    call.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
                return call.abort(answer.status, answer.body.decode())

            return grpc.method_handlers_generic_handler(
                _SERVICES[signal], {"Export": grpc.unary_unary_rpc_method_handler(export)}
            )

        options = [("grpc.max_receive_message_length", 2**26)]
        server = grpc.server(ThreadPoolExecutor(4), [handler(signal) for signal in _SERVICES], options=options)
        if self._tls:
            server.add_secure_port(f"127.0.0.1:{self.port}", self._tls.grpc_server_credentials())
        else:
            server.add_insecure_port(f"127.0.0.1:{self.port}")
        server.start()
        return lambda: server.stop(0).wait()
