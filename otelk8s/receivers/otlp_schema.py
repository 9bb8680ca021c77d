"""OTLP's log messages, with bytes in place of strings.

protobuf refuses a whole request for one byte that is not UTF-8, and Fluent Bit passes such bytes on.
Records, resources and scopes stay encoded too, so that they can be measured and decoded one at a time.
So do a record's attributes, so that those which repeat on every record are compared, not decoded.
https://github.com/open-telemetry/opentelemetry-proto/blob/main/opentelemetry/proto/logs/v1/logs.proto
"""

from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.resource.v1 import resource_pb2

_LEFT_ENCODED = {
    ("ResourceLogs", "resource"),
    ("ScopeLogs", "scope"),
    ("ScopeLogs", "log_records"),
    ("LogRecord", "attributes"),
}


def _lenient_classes() -> dict[str, Any]:
    modules = (common_pb2, resource_pb2, logs_pb2)
    files = [FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb) for module in modules]
    for message in (message for file in files for message in file.message_type):
        for field in message.field:
            if field.type == field.TYPE_STRING or (message.name, field.name) in _LEFT_ENCODED:
                field.type = field.TYPE_BYTES
                field.ClearField("type_name")
    return message_factory.GetMessages(files, descriptor_pool.DescriptorPool())


_CLASSES = _lenient_classes()
Request: Any = _CLASSES["opentelemetry.proto.logs.v1.LogsData"]  # the same on the wire as an export request
Resource: Any = _CLASSES["opentelemetry.proto.resource.v1.Resource"]
Scope: Any = _CLASSES["opentelemetry.proto.common.v1.InstrumentationScope"]
LogRecord: Any = _CLASSES["opentelemetry.proto.logs.v1.LogRecord"]
KeyValue: Any = _CLASSES["opentelemetry.proto.common.v1.KeyValue"]


def value_of(value: Any) -> Any:
    if text := value.string_value:  # as most are
        return text.decode(errors="replace")
    match kind := value.WhichOneof("value"):
        case "string_value":
            return ""
        case "array_value":
            return [value_of(item) for item in value.array_value.values]
        case "kvlist_value":
            return dict_of(value.kvlist_value.values)
        case "bool_value" | "int_value" | "double_value" | "bytes_value":
            return getattr(value, kind)
    return None


def dict_of(pairs: Any) -> dict[str, Any]:
    return {pair.key.decode(errors="replace"): value_of(pair.value) for pair in pairs}
