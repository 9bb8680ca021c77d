"""Takes chosen fields out of a finished record and its block alike, so that spans and logs agree."""

import ipaddress
import re
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from otelk8s.klog.values import QUOTED
from otelk8s.model.records import Record
from otelk8s.model.sources import pack_attributes, unpack_attributes

HIDDEN = "REDACTED"

_ADDRESS = re.compile(
    r"(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?![\w]|\.\d)|(?<![\w.:])[0-9a-fA-F]{0,4}(?::[0-9a-fA-F]{0,4}){2,7}(?![\w.])"
)
_NAME = r"""[^\s/,?"'\\]+"""
_NAMES = tuple(
    re.compile(pattern)
    for pattern in (
        rf"(/(?:api/v\w+|apis/[\w.-]+/v\w+)/(?:watch/)?+(?:namespaces/{_NAME}/)?+(?!namespaces\b)[\w.-]+/){_NAME}",
        rf"((?:[ ,]key[:=]|/registry)/(?:{_NAME}/)+){_NAME}",
        r"(metadata\.name(?:=|%3D))[^\s,&\"\\]+",
        rf"(\b[a-z][\w.]{{0,100}}s(?:\.[\w.-]{{1,100}})? \\?\"){_NAME}(?=\\?\"(?: not found| is | already|:))",
        rf"((?:=\"|\b(?:[Pp]od|Service|Scheduling|ID:) ?)[a-z0-9-]{{1,63}}/){_NAME}(?=[\"\s,]|$)",
        rf"(volume metrics of ){_NAME}",
    )
)
_ALIASES = {
    "client": ("client", "srcIP", "client.address"),
    "names": ("name", "pod", "podName", "node", "secret", "object"),
}
# A field ends at the next one, or at the time that closes its line.
_FIELD_END = r"(?=,[A-Za-z][\w.-]*:| \((?:\d\d-[A-Z]|started: )| -?\d+ms \(\d\d:|$)"


class Redactor:
    """`client` hides every IP address, `names` the names of objects, and any other word the field of that key."""

    def __init__(self, chosen: Iterable[str]) -> None:
        words = set(chosen)
        self._addresses = "client" in words
        self._names = _NAMES if "names" in words else ()
        self._keys = {key for word in words for key in _ALIASES.get(word, (word,))}
        keys = "|".join(map(re.escape, sorted(self._keys)))
        self._field = re.compile(rf"((?:,|\" )(?:{keys}):)(?!{_FIELD_END}).+?{_FIELD_END}", re.MULTILINE)
        self._pair = re.compile(rf"((?:^| )(?:{keys})=|\"(?:{keys})\": ?)(?:{QUOTED}|[^\s{{,]+)")

    def record(self, record: Record) -> None:
        record.text, record.message = self.text(record.text), self.text(record.message)
        record.attributes = self.value(record.attributes)
        if origin := record.origin:
            attributes, body = (self.value(unpack_attributes(packed)) for packed in (origin.attributes, origin.body))
            record.origin = replace(origin, attributes=pack_attributes(attributes), body=pack_attributes(body))
        if block := record.block:
            block.identity = self.text(block.identity)
            for trace in block.root.walk():
                for item in (trace, *trace.steps):
                    item.name = self.text(item.name)
                    item.fields = {key: self._field_value(key, value) for key, value in item.fields.items()}

    def _pair_value(self, value: Any) -> Any:
        return self.text(f'="{value}"')[2:-1] if isinstance(value, str) else self.value(value)

    def _field_value(self, key: str, value: str) -> str:
        if value and key in self._keys:
            return HIDDEN
        return self.text(f",{key}:{value}").removeprefix(f",{key}:")

    def text(self, text: str) -> str:
        if "Trace[" in text:
            text = self._field.sub(rf"\1{HIDDEN}", text)
        text = self._pair.sub(rf'\1"{HIDDEN}"', text)
        for pattern in self._names:
            text = pattern.sub(rf"\1{HIDDEN}", text)
        return _ADDRESS.sub(_hide_address, text) if self._addresses else text

    def value(self, value: Any) -> Any:
        """Attributes, to any depth."""
        if isinstance(value, dict):
            return {key: HIDDEN if key in self._keys else self._pair_value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return self.text(value) if isinstance(value, str) else value


def _hide_address(match: re.Match[str]) -> str:
    try:
        ipaddress.ip_address(match[0])
    except ValueError:
        return match[0]
    return HIDDEN
