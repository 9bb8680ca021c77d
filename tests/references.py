"""Makes the tables of docs/configuration.md and docs/metrics.md from the code."""

import json

import msgspec
from msgspec import inspect

from otelk8s.gateway.catalog import METRICS, prometheus_name
from otelk8s.model.settings import Settings
from tests.support import ROOT

MARK = "<!-- `make docs` writes what follows. -->\n"


def _keys(struct, prefix):
    for field in struct.fields:
        kind, description = field.type, ""
        if isinstance(kind, inspect.Metadata):
            kind, description = kind.type, kind.extra_json_schema["description"]
        name = prefix + field.name
        kind = kind.types[0] if isinstance(kind, inspect.UnionType) else kind
        if isinstance(kind, inspect.DictType) and isinstance(kind.value_type, inspect.StructType):
            kind, name = kind.value_type, f"{name}.NAME"
        if isinstance(kind, inspect.StructType):
            yield from _keys(kind, f"{name}.")
            continue
        default = "" if field.default in (msgspec.NODEFAULT, None, "", ()) else f"`{json.dumps(field.default)}`"
        choices = (
            f" ({', '.join(f'`{value}`' for value in kind.values)})" if isinstance(kind, inspect.LiteralType) else ""
        )
        yield f"| `{name}` | {'required' if field.required else default} | {description}{choices} |"


def tables():
    metrics = (
        f"| `{prometheus_name(name)}` | {', '.join(each.labels)} | {each.description} |"
        for name, each in METRICS.items()
    )
    return {
        "configuration.md": [
            "| key | default | meaning |",
            "| --- | --- | --- |",
            *_keys(inspect.type_info(Settings), ""),
        ],
        "metrics.md": ["| metric | labels | meaning |", "| --- | --- | --- |", *metrics],
    }


def pages():
    for name, rows in tables().items():
        path = ROOT / "docs" / name
        yield path, path.read_text().partition(MARK)[0] + MARK + "\n" + "\n".join(rows) + "\n"


if __name__ == "__main__":
    for page, text in pages():
        page.write_text(text)
