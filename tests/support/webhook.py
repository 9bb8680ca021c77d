"""An admission webhook on loopback that allows everything, after a delay."""

import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls += 1
        time.sleep(self.server.delay)
        review["response"] = {"uid": review.pop("request")["uid"], "allowed": True}
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Webhook(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, certificates):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.socket = certificates.server_context(mutual=False).wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}/validate"
        self.delay = self.calls = 0
