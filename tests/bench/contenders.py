"""otelk8s and its peers, each set to take Forward, split the klog header and send OTLP over HTTP uncompressed."""

from tests.support import free_port, is_listening
from tests.support.peers import Collector, FluentBit
from tests.support.process import Serve

_SEVERITIES = {"I": "INFO", "W": "WARN", "E": "ERROR", "F": "FATAL"}


def otelk8s(folder, sink, signals="traces,logs"):
    return Serve(folder, *sink.flags, "--signals", signals)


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


def fluent_bit(folder, sink, keep_metadata=True):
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
    }
    config = {
        "service": {"flush": 1, "log_level": "warn"},
        "parsers": [{"name": "klog", "format": "regex", "regex": pattern}],
        "pipeline": {
            "inputs": [{"name": "forward", "listen": "127.0.0.1", "port": port}],
            "filters": [{"name": "parser", "match": "*", "key_name": "log", "parser": "klog", "reserve_data": True}],
            "outputs": [
                output | {"logs_body_key_attributes": keep_metadata, "logs_severity_text_message_key": "$level"}
            ],
        },
    }
    process = FluentBit(folder, config)
    process.forward = port
    return process


def ready(process):
    process.wait_until(lambda: is_listening(process.forward))
