"""otelk8s and its peers, each set to take Forward, split the klog header and send OTLP over HTTP uncompressed."""

import contextlib
import os
import shlex
import shutil

from tests.support import free_port
from tests.support.peers import Collector, FluentBit
from tests.support.process import OTELK8S, Serve

OTHER = "otelk8s, other"

_SEVERITIES = {"I": "INFO", "W": "WARN", "E": "ERROR", "F": "FATAL"}


class Otelk8s(Serve):
    """`otelk8s serve` with its defaults, so with the durable queue."""

    def __init__(self, folder, sink, *flags, config=None):
        super().__init__(folder, *sink.flags, *flags, config=config)

    def __exit__(self, *failure):
        with contextlib.redirect_stdout(None):  # its log would break up the tables
            super().__exit__(*failure)


class OtherOtelk8s(Otelk8s):
    """The otelk8s command that BENCH_OTHER names, such as the last release."""

    def __init__(self, folder, sink):
        super().__init__(folder, sink)
        self._command[: len(OTELK8S)] = shlex.split(os.environ["BENCH_OTHER"])


def ours():
    return {"otelk8s": Otelk8s} | ({OTHER: OtherOtelk8s} if os.environ.get("BENCH_OTHER") else {})


def peers():
    if shutil.which("fluent-bit"):
        return {"Collector": collector, "Fluent Bit": fluent_bit}
    print("fluent-bit is not on PATH, so only the Collector is compared.\n")
    return {"Collector": collector}


def collector(folder, sink):
    """The regex stops at the header's end, since Go's is slow over a long message."""
    port = free_port()
    header = r"^(?P<all>(?P<level>[IWEF])(?P<time>\\d{4} [\\d:.]{15}) +\\d+ (?P<file>[^:]+):(?P<line>\\d+)\\] )"
    of_klog = [
        'set(log.time, Time(Concat(["2025", log.cache["time"]], ""), "%Y%m%d %H:%M:%S.%f", "UTC"))',
        'set(log.attributes["code.file.path"], log.cache["file"])',
        'set(log.attributes["code.line.number"], Int(log.cache["line"]))',
        'set(log.body, Substring(log.body, Len(log.cache["all"]), Len(log.body) - Len(log.cache["all"])))',
    ]
    statements = [f'set(log.cache, ExtractPatterns(log.body, "{header}"))']
    statements += [f'{each} where log.cache["all"] != nil' for each in of_klog]
    statements += [
        f'set(log.severity_number, SEVERITY_NUMBER_{name}) where log.cache["level"] == "{letter}"'
        for letter, name in _SEVERITIES.items()
    ]
    config = {
        "receivers": {"fluent_forward": {"endpoint": f"127.0.0.1:{port}"}},
        "processors": {"transform": {"log_statements": statements}, "batch": {}},
        "exporters": {
            "otlp_http": {"endpoint": sink.url, "compression": "none", "sending_queue": {"block_on_overflow": True}}
        },
        "service": {
            "pipelines": {
                "logs": {
                    "receivers": ["fluent_forward"],
                    "processors": ["transform", "batch"],
                    "exporters": ["otlp_http"],
                }
            }
        },
    }
    process = Collector(folder, config, {"GOGC": "400"})
    process.forward = port
    return process


def fluent_bit(folder, sink):
    port = free_port()
    pattern = (
        r"^(?<level>[IWEF])(?<clock>\d{4} [\d:.]{15}) +(?<thread>\d+) (?<file>[^:]+):(?<line>\d+)\] (?<message>.*)$"
    )
    output = {
        "name": "opentelemetry",
        "match": "*",
        "host": "127.0.0.1",
        "port": sink.port,
        "log_response_payload": False,
        "logs_body_key_attributes": True,  # keeps the pod's metadata
        "logs_severity_text_message_key": "$level",
    }
    config = {
        "service": {"flush": 1, "log_level": "warn"},
        "parsers": [{"name": "klog", "format": "regex", "regex": pattern}],
        "pipeline": {
            "inputs": [{"name": "forward", "listen": "127.0.0.1", "port": port}],
            "filters": [{"name": "parser", "match": "*", "key_name": "log", "parser": "klog", "reserve_data": True}],
            "outputs": [output],
        },
    }
    process = FluentBit(folder, config)
    process.forward = port
    return process
