"""A real etcd on loopback, whose disk and whose link to the apiserver can be slowed."""

import contextlib
import os
import socket
import socketserver
import threading
import time
from pathlib import Path

import pytest

from tests.support import free_port, is_listening, wait_for
from tests.support.peers import program
from tests.support.process import Process

# The flags of an etcd that syncs its disk, so that the disk can be slowed.
REAL_DISK = {"unsafe-no-fsync": "false"}


def as_flags(flags):
    return [f"--{name}={value}" for name, value in flags.items()]


def in_background(server):
    server.daemon_threads = True
    server.handle_error = lambda *_: None
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    return server


class Etcd(Process):
    """One member. It syncs nothing unless it is given REAL_DISK, so that a busy machine adds no fault of its own."""

    def __init__(self, folder, log_path, flags=None):
        self.port, self._folder, self._flags = free_port(), folder, flags or {}
        self.scheme = "https" if "cert-file" in self._flags else "http"
        client, peer = f"{self.scheme}://127.0.0.1:{self.port}", f"http://127.0.0.1:{free_port()}"
        defaults = {
            "listen-client-urls": client,
            "advertise-client-urls": client,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "name": "node-1",
            "initial-cluster": f"node-1={peer}",
            "data-dir": "etcd",
            "unsafe-no-fsync": "true",
        }
        command = ["etcd", *as_flags(defaults | self._flags)]  # it logs its command, which so holds no path
        super().__init__(command, log_path, {"TZ": "UTC"}, cwd=folder, executable=program("etcd"))

    def start(self):
        super().start()
        self.wait_until(lambda: is_listening(self.port))

    @contextlib.contextmanager
    def slow_disk(self, seconds):
        """strace holds up each fdatasync. From one second, etcd reports a slow disk itself."""
        assert REAL_DISK.items() <= self._flags.items(), "an etcd that syncs nothing has no disk to slow"
        command = [program("strace"), "--follow-forks", "--output", os.devnull, f"--attach={self.popen.pid}"]
        command += ["--trace=fdatasync", f"--inject=fdatasync:delay_enter={round(seconds * 1e6)}"]
        with Process(command, self._folder / "strace.log") as strace:
            wait_for(lambda: self._is_traced() or strace.popen.poll() is not None)
            if "Operation not permitted" in strace.log:
                pytest.skip("this machine does not let strace attach to etcd, so its disk cannot be slowed")
            assert strace.popen.poll() is None, strace.log
            yield
            strace.terminate()

    def _is_traced(self):
        threads = Path(f"/proc/{self.popen.pid}/task").glob("*/status")
        return not any("TracerPid:\t0\n" in status.read_text() for status in threads)


class Link(socketserver.ThreadingTCPServer):
    """The network between the apiserver and etcd. etcd's answers wait for `delay` seconds."""

    request_queue_size = 256

    def __init__(self, etcd_port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self._etcd_port, self.delay = self.socket.getsockname()[1], etcd_port, 0

    def finish_request(self, apiserver, _):
        with socket.create_connection(("127.0.0.1", self._etcd_port)) as etcd:
            for end in (apiserver, etcd):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._copy, args=(apiserver, etcd, False), daemon=True).start()
            self._copy(etcd, apiserver, True)

    def _copy(self, source, sink, delayed):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if delayed and self.delay:  # all that waits is let through together, as after a slow fsync
                    time.sleep(self.delay)
                    with contextlib.suppress(BlockingIOError):
                        data += source.recv(1 << 20, socket.MSG_DONTWAIT)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
