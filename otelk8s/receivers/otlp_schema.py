"""OTLP's log messages, declared again with bytes in place of strings.

protobuf refuses a whole request for one byte that is not UTF-8, and Fluent Bit passes such bytes on.
Attributes stay encoded too, so that those which repeat on every record are compared, not decoded.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {
    "bytes": _Field.TYPE_BYTES,
    "fixed64": _Field.TYPE_FIXED64,
    "int32": _Field.TYPE_INT32,
    "int64": _Field.TYPE_INT64,
    "bool": _Field.TYPE_BOOL,
    "double": _Field.TYPE_DOUBLE,
}
# A type that ends in * repeats.
_MESSAGES = {
    "Request": {1: ("resources", "ResourceLogs*")},
    "ResourceLogs": {1: ("resource", "bytes"), 2: ("scopes", "ScopeLogs*")},
    "ScopeLogs": {1: ("scope", "Scope"), 2: ("records", "Log*")},
    "Scope": {1: ("name", "bytes")},
    "Log": {
        1: ("time", "fixed64"),
        2: ("severity", "int32"),
        3: ("severity_text", "bytes"),
        5: ("body", "Value"),
        6: ("attributes", "bytes*"),
        9: ("trace_id", "bytes"),
        10: ("span_id", "bytes"),
        11: ("observed", "fixed64"),
    },
    # A message that comes again is merged into the first, so read this way a scope's records are columns.
    "ColumnRequest": {1: ("resources", "ColumnResource*")},
    "ColumnResource": {2: ("scopes", "ColumnScope*")},
    "ColumnScope": {2: ("columns", "Columns")},
    "Columns": {
        1: ("times", "fixed64*"),
        2: ("severities", "int32*"),
        3: ("severity_texts", "bytes*"),
        5: ("bodies", "Bodies"),
        6: ("attributes", "bytes*"),
        9: ("trace_ids", "bytes*"),
        10: ("span_ids", "bytes*"),
        11: ("observed", "fixed64*"),
    },
    "Bodies": {1: ("texts", "bytes*")},
    "Value": {
        1: ("text", "bytes"),
        2: ("flag", "bool"),
        3: ("integer", "int64"),
        4: ("real", "double"),
        5: ("array", "Values"),
        6: ("map", "Pairs"),
        7: ("data", "bytes"),
    },
    "Values": {1: ("values", "Value*")},
    "Pairs": {1: ("pairs", "Pair*")},
    "Pair": {1: ("key", "bytes"), 2: ("value", "Value")},
}


def _build() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="lenient.proto", package="lenient", syntax="proto2")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, (field_name, declared) in fields.items():
            kind = declared.rstrip("*")
            field = message.field.add(name=field_name, number=number, type=_SCALARS.get(kind, _Field.TYPE_MESSAGE))
            field.label = _Field.LABEL_REPEATED if declared.endswith("*") else _Field.LABEL_OPTIONAL
            if kind not in _SCALARS:
                field.type_name = f".lenient.{kind}"
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


_CLASSES = _build()
Request: Any = _CLASSES["lenient.Request"]
ColumnRequest: Any = _CLASSES["lenient.ColumnRequest"]
Pair: Any = _CLASSES["lenient.Pair"]
Pairs: Any = _CLASSES["lenient.Pairs"]  # a Resource has this shape too


def value_of(value: Any) -> Any:
    for field, content in value.ListFields():
        match field.name:
            case "text":
                return content.decode(errors="replace")
            case "array":
                return [value_of(item) for item in content.values]
            case "map":
                return dict_of(content.pairs)
        return content
    return None


def dict_of(pairs: Any) -> dict[str, Any]:
    return {pair.key.decode(errors="replace"): value_of(pair.value) for pair in pairs}
