"""Limits and credentials. `make bench BENCH=limits` times the refusals."""

import contextlib
import ssl
from hashlib import sha512

import grpc
import msgpack
import pytest

from tests.support import excess, logs, senders
from tests.support.process import Serve

STAMPED = list(logs.with_stamps(logs.LOG))
REQUEST = senders.otlp_request(STAMPED, {"service.name": "a"})


def test_each_limit_refuses_by_name_and_the_next_chunk_goes_through(serve):
    for name, (limit, refused) in excess.CASES.items():
        before = serve.metric("refused_total", reason=limit)
        assert refused(serve), name
        serve.wait_until(
            lambda limit=limit, before=before: serve.metric("refused_total", reason=limit) == before + 1, 5
        )
        assert senders.send(serve.forward, senders.chunk(STAMPED)), name
    assert "refused input from 127.0.0.1" in serve.log
    assert "past limits.decompressed_bytes (33554432)" in serve.log


def test_a_real_grpc_clients_compression_cannot_pass_the_limit(serve):
    code = senders.export(serve.grpc, bytes(64 * excess.MIB), compression=grpc.Compression.Gzip)
    assert (code, serve.metric("refused_total", reason="decompressed_bytes")) == (grpc.StatusCode.RESOURCE_EXHAUSTED, 1)


def test_stalled_senders_do_not_keep_a_good_one_out(tmp_path, backend):
    with (
        Serve(tmp_path, *backend.flags, config={"limits": {"in_flight_bytes": 200_000}}) as serve,
        contextlib.ExitStack() as stack,
    ):
        for _ in range(8):
            stack.enter_context(senders.connect(serve.forward)).sendall(
                b"\x92\xa1t\xc6\x00\x10\x00\x00" + bytes(100_000)
            )
        large = list(logs.stamped_lines(1, 1500))
        assert senders.send(serve.forward, senders.chunk(large))
        assert senders.post(serve.http, senders.otlp_request(large)).status == 200
        assert senders.export(serve.grpc, senders.otlp_request(large)) == grpc.StatusCode.OK
        assert "in_flight_bytes" in serve.log


def shake_hands(connection, key):
    nonce, salt = senders.answer(connection)[1]["nonce"], b"\xff\xfe not utf-8"
    proof = sha512(salt + b"host" + nonce + key.encode()).hexdigest()
    connection.sendall(msgpack.packb(["PING", "host", salt, proof, "", ""], use_bin_type=False))
    _, accepted, _, host, theirs = senders.answer(connection)
    return accepted and theirs == sha512(salt + host.encode() + nonce + key.encode()).hexdigest()


def test_a_wrong_key_token_or_certificate_is_refused(tmp_path, backend, certificates, strangers):
    otlp = {"bearer_token": "the-token", "tls": certificates.receiver}
    receivers = {
        "forward": {"shared_key": "the-key", "tls": certificates.receiver},
        "otlp_grpc": otlp,
        "otlp_http": otlp,
    }
    ours, theirs = certificates.client_context(certificates), certificates.client_context(strangers)
    with Serve(tmp_path, *backend.flags, config={"receivers": receivers}) as serve:

        def by_grpc(identity, token):
            credentials = certificates.grpc_channel_credentials(identity)
            return senders.export(
                serve.grpc, REQUEST, credentials, metadata=[("authorization", f"Bearer {token}")]
            ).name

        def by_http(context, token):
            return senders.post(serve.http, REQUEST, {"Authorization": f"Bearer {token}"}, context).status

        assert (by_grpc(certificates, "wrong"), by_grpc(strangers, "the-token"), by_http(ours, "wrong")) == (
            "UNAUTHENTICATED",
            "UNAVAILABLE",
            401,
        )
        for context in (theirs, certificates.client_context()):
            with pytest.raises((ssl.SSLError, ConnectionError)):
                by_http(context, "the-token")
        assert not any(senders.send(serve.forward, senders.chunk(STAMPED), context) for context in (None, theirs, ours))
        with senders.connect(serve.forward, ours) as connection:
            assert not shake_hands(connection, "wrong")
            assert senders.answer(connection) is None
        assert serve.metric("records_received_total") == 0

        with senders.connect(serve.forward, ours) as connection:
            assert shake_hands(connection, "the-key")
            connection.sendall(senders.chunk(logs.stamped_lines(1, 2000)))
            assert "ack" in senders.answer(connection)
        assert (by_grpc(certificates, "the-token"), by_http(ours, "the-token")) == ("OK", 200)
        for secret in ("the-token", "the-key"):
            assert secret not in serve.log + serve.get("/") + serve.get("/metrics")
