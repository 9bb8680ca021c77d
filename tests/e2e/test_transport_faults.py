"""Faults between `serve` and its senders and backends that take a real process to show."""

import contextlib
import itertools
import json
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import grpc
import msgpack
import pytest
import trustme

from tests.support import free_port, logs, senders, wait_for
from tests.support.backend import Backend
from tests.support.peers import Collector, FluentBit, needs_fluent_bit
from tests.support.process import Process, Serve
from tests.support.tls import Certificates

EXPIRY = datetime(2040, 1, 1, tzinfo=UTC)
SLOW_REQUEST = {
    "kind": "Event",
    "apiVersion": "audit.k8s.io/v1",
    "level": "Metadata",
    "auditID": "6bc0d2f4-3c1e-4f7a-9b55-0e8a1d2c3b4f",
    "stage": "ResponseComplete",
    "requestURI": "/api/v1/namespaces/shop/configmaps/web",
    "verb": "update",
    "user": {"username": "deployer"},
    "objectRef": {"resource": "configmaps", "namespace": "shop", "name": "web", "apiVersion": "v1"},
    "responseStatus": {"code": 200},
    "requestReceivedTimestamp": "2026-06-22T01:56:45.523000Z",
    "stageTimestamp": "2026-06-22T01:56:46.216000Z",
}
SLOW_CALL = {
    "level": "warn",
    "ts": "2026-06-22T01:56:46.197000Z",
    "caller": "v3rpc/interceptor.go:202",
    "msg": "request stats",
    "start time": "2026-06-22T01:56:45.562000Z",
    "time spent": "635ms",
    "response type": "/etcdserverpb.KV/Txn",
    "request count": 1,
    "request content": 'compare:<target:MOD key:"/registry/configmaps/shop/web" mod_revision:7 >',
}


def line(text):
    return list(logs.with_stamps([logs.header(logs.START) + text]))


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_certificates_are_rotated_under_load_with_no_lost_record(tmp_path, protocol):
    """Senders open a connection for each record, and do not try again, so one failed handshake fails the test."""
    ours, theirs, new_authority = Certificates(tmp_path / "ours"), Certificates(tmp_path / "theirs"), trustme.CA()
    theirs.ca.write_bytes(ours.ca.read_bytes() + new_authority.cert_pem.bytes())
    theirs.renew(ours.authority)
    context, credentials = theirs.client_context(theirs), theirs.grpc_channel_credentials(theirs)
    config = {
        "receivers": {name: {"tls": ours.receiver} for name in ("forward", "otlp_grpc", "otlp_http")},
        "exporters": {"default": {"tls": ours.sender}},
    }
    with (
        Backend(protocol, tls=theirs) as backend,
        Serve(tmp_path, *backend.flags, config=config) as serve,
        ThreadPoolExecutor() as pool,
        contextlib.ExitStack() as stack,
    ):
        ways = {
            "forward": lambda record: senders.send(serve.forward, senders.chunk(record), context),
            "http": lambda record: senders.post(serve.http, senders.otlp_request(record), tls=context).status == 200,
            "grpc": lambda record: (
                senders.export(serve.grpc, senders.otlp_request(record), credentials) == grpc.StatusCode.OK
            ),
        }
        sent, stopping = [], threading.Event()
        stack.callback(stopping.set)

        def keep_sending(way):
            for number in itertools.takewhile(lambda _: not stopping.is_set(), range(20_000)):
                assert ways[way](line(f"{way} {number}"))
                sent.append(f"{way} {number}")

        loads = [pool.submit(keep_sending, way) for way in ways]
        wait_for(lambda: len(sent) > 60 or any(load.done() for load in loads))
        ours.renew(new_authority, not_after=EXPIRY)
        before = len(sent)
        wait_for(lambda: len(sent) > before + 60 or any(load.done() for load in loads))
        stopping.set()
        for load in loads:
            load.result()
        assert sorted(body.rpartition("] ")[2] for body in backend.wait(len(sent)).bodies) == sorted(sent)

        only_the_new = ssl.create_default_context(cadata=new_authority.cert_pem.bytes().decode())
        only_the_new.load_cert_chain(theirs.cert, theirs.key)
        for port in (serve.forward, serve.http, serve.grpc):
            senders.connect(port, only_the_new).close()
        for use in ("receivers.forward", "receivers.otlp_grpc", "receivers.otlp_http", "exporters.default"):
            assert serve.metric("certificate_expiry_timestamp_seconds", use=use) == EXPIRY.timestamp()
        assert serve.log.count("listening:") == 1


@needs_fluent_bit
def test_in_line_a_record_that_fluent_bit_will_not_take_is_set_aside_and_the_rest_flow(tmp_path):
    port, returned = free_port(), tmp_path / "returned"
    command = ["fluent-bit", "-f", "0.2", "-i", "forward", "-p", "listen=127.0.0.1", "-p", f"port={port}"]
    command += ["-p", "buffer_chunk_size=32K", "-p", "buffer_max_size=100K"]
    command += ["-o", "file", "-p", f"path={tmp_path}", "-p", "file=returned", "-m", "*"]
    entries = [[1, {"log": f"record {number}."}] for number in range(20)]
    entries.insert(7, [1, {"log": "too large", "payload": "y" * 200_000}])
    config = {"exporters": {"back": {"protocol": "forward", "endpoint": f"tcp://127.0.0.1:{port}"}}}
    with Process(command, tmp_path / "fluent-bit.log"), Serve(tmp_path, config=config) as serve:
        assert senders.send(serve.forward, msgpack.packb(["t", entries, {"chunk": "a"}]))
        serve.wait_until(lambda: returned.exists() and returned.read_text().count("record") >= 20)
        assert [returned.read_text().count(f"record {number}.") for number in range(20)] == [1] * 20
        assert serve.metric("dropped_total", reason="dead_letter") == 1


def fluent_bit_parsing(folder, path, serve, time_key):
    """A parser with a `time_key` takes that key out of the record."""
    parser = {"name": "parse", "format": "json"}
    parser |= {"time_key": time_key, "time_format": "%Y-%m-%dT%H:%M:%S.%L%z"} if time_key else {}
    pipeline = {
        "inputs": [{"name": "tail", "path": str(path), "parser": "parse", "read_from_head": True}],
        "outputs": [{"name": "forward", "match": "*", "host": "127.0.0.1", "port": serve.forward}],
    }
    return FluentBit(folder, {"service": {"flush": 0.2}, "parsers": [parser], "pipeline": pipeline})


def collector_parsing(folder, path, serve, operators):
    config = {
        "receivers": {"file_log": {"include": [str(path)], "start_at": "beginning", "operators": operators}},
        "exporters": {"otlp_grpc": {"endpoint": f"127.0.0.1:{serve.grpc}", "tls": {"insecure": True}}},
        "service": {"pipelines": {"logs": {"receivers": ["file_log"], "exporters": ["otlp_grpc"]}}},
    }
    return Collector(folder, config)


@pytest.mark.parametrize(
    ("shipper", "setting"),
    [
        pytest.param(fluent_bit_parsing, "", marks=needs_fluent_bit, id="fluent bit"),
        pytest.param(fluent_bit_parsing, "ts", marks=needs_fluent_bit, id="fluent bit, taking etcd's time"),
        pytest.param(fluent_bit_parsing, "stageTimestamp", marks=needs_fluent_bit, id="fluent bit, taking the event's"),
        pytest.param(collector_parsing, [{"type": "json_parser", "parse_to": "body"}], id="collector, to the body"),
        pytest.param(collector_parsing, [{"type": "json_parser"}], id="collector, to attributes"),
        pytest.param(
            collector_parsing,
            [{"type": "json_parser"}, {"type": "remove", "field": "body"}],
            id="collector, to attributes alone",
        ),
    ],
)
def test_records_that_a_real_shipper_has_parsed_make_the_same_trace(tmp_path, serve, backend, shipper, setting):
    path = tmp_path / "parsed.log"
    path.write_text("".join(json.dumps(record) + "\n" for record in (SLOW_CALL, SLOW_REQUEST)))
    with shipper(tmp_path, path, serve, setting):
        spans = backend.wait(spans=2).spans
    assert {span.name for span in spans} == {"PUT configmaps", "etcdserverpb.KV/Txn"}
    assert {span.trace_id for span in spans} == {SLOW_REQUEST["auditID"].replace("-", "")}
    (request,) = [span for span in spans if span.name == "PUT configmaps"]
    assert request.attributes["http.response.status_code"] == 200
    assert request.end - request.start == 693_000_000
