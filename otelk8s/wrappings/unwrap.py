"""Takes a shipped or stored line out of its wrappings, layer by layer."""

import re
from functools import lru_cache
from typing import Any, Protocol

import msgspec
from msgspec.structs import replace

from otelk8s.klog.lines import Line, Parsed, Tally
from otelk8s.klog.syntax import MARK
from otelk8s.model.sources import Source
from otelk8s.model.timestamps import parse_instant
from otelk8s.wrappings import envelopes, prefixes
from otelk8s.wrappings.flattened import may_be_flattened, split_flattened
from otelk8s.wrappings.order import is_newest_first

_ANSI = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_ESCAPED_NEWLINE = re.compile(r"(?:#012|\\n)(?:(?=Trace\[\d+\]: )|(?<=END\\n)$|(?<=END#012)$)")  # rsyslog's, and C's
_DEEPEST_WRAPPING = 8
_MOST_REMEMBERED = 100
_MOST_PARTS = 1000
_DOCKER_CUT = 16_000  # Docker cuts at 16 KiB; decoded, that may be fewer characters


class Sink(Protocol):
    def take(self, line: Line, source: Source) -> None: ...

    def partial_of(self, source: Source) -> list[Line]:
        """The parts so far of a line that the container runtime cut."""


def without_colour(text: str) -> str:
    return _ANSI.sub("", text) if "\x1b" in text else text


def _has_a_browsers_spaces(text: str) -> bool:
    """Text copied from a page can have no-break spaces where klog's own would be."""
    mark = MARK.search(plain := text.replace("\xa0", " "), 0, 500)
    return bool(mark and ("Trace[" in plain or "\xa0" in text[: mark.end()] or plain.startswith('"', mark.end())))


@lru_cache(1024)
def _on_stream(source: Source, stream: str) -> Source:
    return replace(source, stream=stream)


class Unwrapper:
    def __init__(self, sink: Sink, tally: Tally, longest_line: int) -> None:
        self._sink = sink
        self._tally = tally
        self._longest_line = longest_line
        self.splits_left = 0  # past it, a record that holds many lines stays one log
        self._shapes: set[str] = set()
        self._pod_prefixes: dict[str, Source] = {}
        self._last_inner: dict[Source, Source] = {}

    def is_bare(self, source: Source) -> bool:
        """Whether a line with no wrapping belongs to the source that it came under."""
        return self._last_inner.get(source, source) == source

    def feed(self, line: Line, source: Source, depth: int = 0) -> None:
        """One given line may hold several, or a batch of them."""
        text = line.text.removesuffix("\n").removeprefix("\ufeff")
        if "\x1b" in text and MARK.search(plain := without_colour(text)):
            text = plain
        if "\xa0" in text and _has_a_browsers_spaces(text):
            text = text.replace("\xa0", " ")
        if "\n" not in text:
            line.text = text.rstrip("\r")
            self._peel(line, source, depth)
        elif text.startswith(("{", "[")) and (value := envelopes.read_json(text)) is not None:
            line.text = text
            self._open(line, value, source, depth)
        elif MARK.search(text) and self._may_split(text.count("\n")):
            first, *others = text.split("\n")
            self._peel(replace(line, text=first.rstrip("\r")), source, depth)
            for other in others:
                self._peel(Line(other.rstrip("\r"), line.stamp, line.origin), source, depth)
        else:
            line.text, line.parsed = text, line.parsed or Parsed()  # its shipper has joined it already
            self._sink.take(line, source)

    def _may_split(self, more_lines: int) -> bool:
        if more_lines > self.splits_left:
            self._tally.past_limits.append("message_records")
            return False
        self.splits_left -= more_lines
        self._tally.split += more_lines
        return True

    def _peel(self, line: Line, outer: Source, depth: int) -> None:
        source, text = outer, line.text
        for _ in range(depth, _DEEPEST_WRAPPING):
            if mark := MARK.match(text):
                line.text = text
                self._klog(line, mark, outer, source, depth)
                return
            if cri := prefixes.CRI.match(text):
                line.text, line.stamp, line.prefix = text[cri.end() :], parse_instant(cri[1]) or line.stamp, ""
                self._join(line, _on_stream(source, cri[2]), depth, partial=cri[3] == "P")
                return
            taken, source, line.stamp, layer = prefixes.peel(text, source, line.stamp)
            if layer is prefixes.STERN and len(self._pod_prefixes) < _MOST_REMEMBERED:
                self._pod_prefixes[text[:taken]] = source
            elif not layer:
                known = next((prefix for prefix in self._pod_prefixes if text.startswith(prefix)), "")
                if not known:
                    break
                taken, source = len(known), self._pod_prefixes[known]
            line.prefix += text[:taken]
            text = text[taken:]
        line.text = text
        value = self._document(text) if depth < _DEEPEST_WRAPPING else None
        if value is not None:
            self._open(line, value, source, depth)
        elif (prefix := prefixes.unknown_prefix(text)) and may_be_flattened(text[len(prefix) + 30 :]):
            first, *others = split_flattened(text[len(prefix) :])
            self._emit_flattened(replace(line, text=prefix + first), others, outer, source, depth, continues=True)
        else:
            self._emit(line, outer, source, continues=True)

    @staticmethod
    def _document(text: str) -> Any:
        bare = text.lstrip(" >")
        if bare.startswith(("{", "[{", '["', "[[")):
            return envelopes.read_json(bare.rstrip().removesuffix(","))
        return envelopes.read_logfmt(bare)

    def _klog(self, line: Line, mark: re.Match[str], outer: Source, source: Source, depth: int) -> None:
        others: list[str] = []
        if line.text.startswith("Trace[", mark.end() if mark[1] else 0) and _ESCAPED_NEWLINE.search(line.text):
            line.text, *others = filter(None, _ESCAPED_NEWLINE.split(line.text))
        elif may_be_flattened(line.text[mark.end() + 1 :]):
            line.text, *others = split_flattened(line.text, wrapped=bool(line.prefix or source.stream))
        self._emit_flattened(line, others, outer, source, depth, continues=not mark[1])

    def _emit_flattened(
        self, first: Line, others: list[str], outer: Source, source: Source, depth: int, *, continues: bool = False
    ) -> None:
        stamp, origin = first.stamp, first.origin
        if others and not self._may_split(len(others)):
            first.text, others = " ".join([first.text, *others]), []
        self._emit(first, outer, source, continues=continues)
        for text in others:
            if MARK.match(text):
                self._sink.take(Line(text, stamp, origin), source)
            else:
                self._peel(Line(text, stamp, origin), outer, depth + 1)

    def _emit(self, line: Line, outer: Source, source: Source, *, continues: bool) -> None:
        """Some viewers wrap only a record's first line, so a bare one follows the last wrapped one."""
        if continues and not line.prefix:
            source = self._last_inner.get(outer, source)
        elif source is not outer or outer in self._last_inner:
            if len(self._last_inner) > _MOST_REMEMBERED:
                self._last_inner.clear()
            self._last_inner[outer] = source
        self._sink.take(line, source)

    def _open(self, line: Line, value: Any, source: Source, depth: int) -> None:
        events = list(envelopes.events_of(value, {}))
        if len(events) == 1 and events[0] is value and isinstance(value, dict):
            self._deliver(line, envelopes.open_envelope(line.text, value, source, line.stamp, self._shapes), depth)
        elif any(map(envelopes.carries_a_line, events)) and self._may_split(len(events) - 1):
            opened = [self._open_event(event, source, line.stamp) for event in events]
            if is_newest_first((each.stamp, each.text) for each in opened):
                opened.reverse()
            for each in opened:
                self._deliver(Line("", origin=line.origin), each, depth)
        else:
            line.parsed = Parsed()
            self._sink.take(line, source)

    def _open_event(self, event: Any, source: Source, stamp: int) -> envelopes.Opened:
        if isinstance(event, str):
            return envelopes.Opened(event, source, stamp)
        whole = msgspec.json.encode(event).decode()
        if not isinstance(event, dict):
            return envelopes.Opened(whole, source, stamp, Parsed(), final=True)
        return envelopes.open_envelope(whole, event, source, stamp, self._shapes)

    def _deliver(self, line: Line, opened: envelopes.Opened, depth: int) -> None:
        line.text, line.stamp, line.parsed = opened.text, opened.stamp, opened.parsed
        if opened.final:
            if opened.parsed and opened.parsed.is_klog:
                line.text, line.prefix = line.text.removesuffix("\n"), ""
            self._sink.take(line, opened.source)
        elif opened.parsed:
            self.feed(line, opened.source, depth + 1)
        else:
            line.prefix = ""
            parts = self._sink.partial_of(opened.source)
            # Some shippers write Docker's keys and drop every newline: those lines are whole.
            whole = parts and opened.partial and parts[-1].stamp != line.stamp and len(parts[-1].text) < _DOCKER_CUT
            if whole or (parts and MARK.match(line.text) and not parts[-1].text.endswith("] ")):
                self.flush_partial(opened.source, depth)
            self._join(line, opened.source, depth, partial=opened.partial)

    def _join(self, line: Line, source: Source, depth: int, *, partial: bool) -> None:
        parts = self._sink.partial_of(source)
        if not (parts or partial):
            self.feed(line, source, depth + 1)
            return
        parts.append(line)
        if not partial or len(parts) >= _MOST_PARTS or len(parts) * len(line.text) > self._longest_line:
            self.flush_partial(source, depth)

    def flush_partial(self, source: Source, depth: int = 0) -> None:
        parts = self._sink.partial_of(source)
        line = replace(parts[0], text="".join(part.text for part in parts))
        self._tally.joined += len(parts) - 1
        parts.clear()
        self.feed(line, source, depth + 1)
