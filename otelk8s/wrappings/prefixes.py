"""Wrappings that stand before a line. Each layer takes off one, and they compose in any order."""

import re
from collections.abc import Callable
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from otelk8s.klog.syntax import MARK
from otelk8s.model.sources import Source, cloudwatch_attributes, with_resource
from otelk8s.model.timestamps import ISO_TIME, parse_instant

_LEAD = r"[ >]{0,16}"  # an indented or quoted paste
_LEVEL = r"(?:DEBUG|INFO|NOTICE|WARNING|WARN|ERROR|CRITICAL|DEFAULT)"
_PROGRAM = r"(?!Trace\[)([\w.@/-]{1,100})(?:\[\d+\])?: ?"
_NAME = r"[a-z0-9][a-z0-9.-]{0,252}"

CRI = re.compile(rf"{_LEAD}({ISO_TIME}) (stdout|stderr) ([FP])(?::\S*)?(?: |$)", re.ASCII)
_ISO_TIME = re.compile(ISO_TIME, re.ASCII)
_DIGITS = re.compile(r" *\d+")
_FOREIGN = re.compile(
    rf"{ISO_TIME}|\d{{4}}/\d\d/\d\d \d\d:|\[{_LEVEL}\] |{_LEVEL}[:\s]|\[[A-Z]{{2,8}}\]|[A-Z]{{4}}\[\d{{4}}"
    r"|[IWEF]\d{4} \d\d:"
    r"|[A-Z][a-z]{2} +\d\d? \d\d:\d\d:\d\d |==> .* <==|-- [A-Z].* --$|(?:\S+@\S+)?[$#] \w",
    re.ASCII,
)
_LONGEST_PREFIX = 500


class Layer(msgspec.Struct, frozen=True):
    pattern: re.Pattern[str]
    locate: Callable[[Source, tuple[str, ...]], Source] | None = None
    stamped: bool = False  # the first group is a time


def _program(source: Source, groups: tuple[str, ...]) -> Source:
    return replace(source, node=groups[-2], service=groups[-1].rpartition("/")[2])


def _pod(source: Source, groups: tuple[str, ...]) -> Source:
    return replace(source, namespace=groups[0] or source.namespace, pod=groups[1], container=groups[2])


def _container(source: Source, groups: tuple[str, ...]) -> Source:
    return replace(source, container=groups[0], name=f"{source.name}:{groups[0]}")


def _log_stream(source: Source, groups: tuple[str, ...]) -> Source:
    return with_resource(replace(source, name=groups[0]), cloudwatch_attributes("", groups[0]))


def _layer(
    pattern: str, locate: Callable[[Source, tuple[str, ...]], Source] | None = None, *, stamped: bool = False
) -> Layer:
    return Layer(re.compile(_LEAD + pattern, re.ASCII), locate and lru_cache(1024)(locate), stamped)


_MARK_FOLLOWS = r"(?=[IWEF]\d{4} \d\d:|Trace\[\d)"
# After a bare timestamp, any two words and a colon could be a line's own text.
_SURE_PROGRAM = rf"(?=\S+\[\d+\]:|\S+: {_MARK_FOLLOWS}){_PROGRAM}"
STERN = _layer(
    rf"(?:({_NAME}) )?([a-z0-9.]+-[a-z0-9.-]{{1,252}}) ({_NAME}) (?={_MARK_FOLLOWS}|{ISO_TIME} |\{{\")", _pod
)
LAYERS = (
    _layer(rf"({ISO_TIME}) (?![IWEF]\d{{4}} |{_LEVEL} )([\w.-]{{1,253}}) {_SURE_PROGRAM}", _program, stamped=True),
    _layer(rf"<\d{{1,3}}>1 ({ISO_TIME}) (\S+) (\S+) \S+ \S+ (?:-|\[[^\]]*\]) ", _program, stamped=True),
    _layer(rf"(?:{_LEVEL}\s)?({ISO_TIME})(?:[ \t]|$)", stamped=True),
    _layer(rf"(?:<\d{{1,3}}>)?[A-Z][a-z]{{2}} +\d\d? \d\d:\d\d:\d\d(?:\.\d+)? ([\w.-]{{1,253}}) {_PROGRAM}", _program),
    _layer(rf"\[pod/()({_NAME})/({_NAME})\] ", _pod),
    _layer(r"\[resource\.labels\.containerName: ([\w.-]+)\] ", _container),
    _layer(r"([a-z-]{1,64}-[0-9a-f]{32}) ", _log_stream),
    _layer(r"([a-z][\w.-]{0,100}) +\| ", _container),
    STERN,
)


def peel(text: str, source: Source, stamp: int) -> tuple[int, Source, int, Layer | None]:
    """Take off the first layer that fits: how much text it took, and the source and instant that it names."""
    for layer in LAYERS:
        if match := layer.pattern.match(text):
            groups = match.groups("")
            if layer.stamped:
                stamp, groups = parse_instant(groups[0]) or stamp, groups[1:]
            return match.end(), layer.locate(source, groups) if layer.locate else source, stamp, layer
    return 0, source, stamp, None


def unknown_prefix(text: str) -> str:
    """The general rule: whatever stands before a klog header or a block's line is a prefix."""
    mark = MARK.search(text, 0, _LONGEST_PREFIX)
    return text[: mark.start()] if mark else ""


def instant_in(prefix: str, *, assume_utc: bool = False) -> int:
    found = _ISO_TIME.search(prefix)
    return parse_instant(found[0], assume_utc=assume_utc) if found else 0


@lru_cache(64)
def _shape(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def length_of_same_prefix(text: str, prefix: str) -> int:
    """How much of a line repeats an earlier line's prefix, give or take its numbers and grep's `:` and `-`."""
    if text.startswith(prefix):
        return len(prefix)
    if text == prefix.rstrip():
        return len(text)
    literal = (re.escape(part).replace(r"\-", ":").replace(":", "[:-]") for part in _DIGITS.split(prefix))
    match = _shape(r" *\d+".join(literal)).match(text)
    return match.end() if match else 0


def has_foreign_prefix(text: str) -> bool:
    """Whether a line starts as another program's log, or a shell's prompt, does."""
    return bool(_FOREIGN.match(text))
