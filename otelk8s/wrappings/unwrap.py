"""Takes a shipped or stored line out of its wrappings, layer by layer.

A line is cleaned, its prefixes are peeled off, and an envelope is opened. What an envelope or a container runtime held
goes round again, since wrappings nest. `depth` counts those rounds.
"""

import re
from itertools import groupby
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from otelk8s.klog.grammar import MARK, find_mark
from otelk8s.klog.lines import Line, Parsed, Stretch, Tally
from otelk8s.klog.options import ReadOptions
from otelk8s.klog.prefixes import unknown_prefix, without_colour
from otelk8s.klog.source_table import SourceTable
from otelk8s.model.records import Run
from otelk8s.model.sources import Source
from otelk8s.wrappings import envelopes, prefixes
from otelk8s.wrappings.flattened import ONE_LINE, lines_in, split_flattened
from otelk8s.wrappings.order import is_newest_first

_NEED_CLEANING = "\n\r\x1b\xa0"
_DEEPEST_WRAPPING = 8
_MOST_REMEMBERED = 100
_MOST_PARTS = 1000
_DOCKER_CUT = 16_000  # Docker cuts at 16 KiB; decoded, that may be fewer characters


class Unwrapper:
    """Turns a run into stretches of bare lines, each under the source that its wrappings name."""

    def __init__(self, options: ReadOptions, sources: SourceTable, tally: Tally) -> None:
        self._limits = options.limits
        self._sources = sources
        self._tally = tally
        self._stretches: list[Stretch] = []
        self._now = -1.0
        self._splits_left = 0  # past it, a shipped record that holds many lines stays one log
        self._shapes: set[str] = set()
        self._pod_prefixes: dict[str, Source] = {}
        self._last_inner: dict[Source, Source] = {}

    def unwrap(self, run: Run, now: float) -> list[Stretch]:
        if now != self._now:
            self._now, self._splits_left = now, self._limits.message_records
        source, texts, joined = run.source, run.texts, "".join(run.texts)
        if "\n" in joined:
            texts = [text.removesuffix("\n") for text in texts]
            joined = "".join(texts)
        # A line that opens with a mark and is only one needs no unwrapping, unless it has to be cleaned.
        needs_cleaning = any(character in joined for character in _NEED_CLEANING)
        openings = [None] * len(texts) if needs_cleaning else map(ONE_LINE.match, texts)
        index = 0
        for are_bare, group in groupby(openings, bool):
            alike = list(group)
            stop = index + len(alike)
            while index < stop and (not are_bare or source in self._last_inner):
                self._unwrap(Line(texts[index], run.stamps[index], run.origins[index]), source, 0)
                index += 1
            if index < stop:
                self._stretch_of(source).add_bare(run, index, cast("list[re.Match[str]]", alike[index - stop :]))
                index = stop
        return self._drain()

    def unwrap_partial(self, source: Source) -> list[Stretch]:
        """Stop waiting for the rest of a line that the container runtime cut."""
        self._unwrap_parts(source, 0)
        return self._drain()

    def _stretch_of(self, source: Source) -> Stretch:
        if not self._stretches or self._stretches[-1].source != source:
            self._stretches.append(Stretch(source))
        return self._stretches[-1]

    def _add(self, line: Line, source: Source) -> None:
        self._stretch_of(source).add(line)

    def _drain(self) -> list[Stretch]:
        stretches, self._stretches = self._stretches, []
        for last in {stretch.source: stretch for stretch in stretches}.values():
            last.line(-1).ends_run = True
        return stretches

    def _unwrap(self, line: Line, source: Source, depth: int) -> None:
        """One given line may hold several, or a batch of them."""
        line.text = text = _cleaned(line.text)
        if "\n" not in text:
            line.text = text.rstrip("\r")
            self._peel(line, source, depth)
        elif text.startswith(("{", "[")) and (document := envelopes.read_json(text)) is not None:
            self._open(line, document, source, depth)
        elif MARK.search(text) and self._may_split(text.count("\n")):
            first, *others = text.split("\n")
            self._peel(replace(line, text=first.rstrip("\r")), source, depth)
            for other in others:
                self._peel(Line(other.rstrip("\r"), line.stamp, line.origin), source, depth)
        else:
            line.parsed = line.parsed or Parsed()  # its shipper has joined it already
            self._add(line, source)

    def _may_split(self, more_lines: int) -> bool:
        if more_lines > self._splits_left:
            self._tally.past_limits.append("message_records")
            return False
        self._splits_left -= more_lines
        self._tally.split += more_lines
        return True

    def _peel(self, line: Line, outer: Source, depth: int) -> None:
        """Take off each prefix. `outer` is the source that the line came under."""
        source = outer
        for _ in range(depth, _DEEPEST_WRAPPING):
            text = line.text
            if mark := MARK.match(text):
                texts = lines_in(text, wrapped=bool(line.prefix or source.stream))
                self._add_lines(line, texts, outer, source, depth, continues=not mark["severity"])
                return
            if cri := prefixes.CRI.match(text):
                source, line.stamp = prefixes.read_layer(cri, source, line.stamp)
                line.text, line.prefix = text[cri.end() :], ""
                self._join_parts(line, source, depth, partial=cri["tag"] == "P")
                return
            if layer := prefixes.match_layer(text):
                prefix = layer.group()
                source, line.stamp = prefixes.read_layer(layer, source, line.stamp)
                if layer.re is prefixes.STERN and len(self._pod_prefixes) < _MOST_REMEMBERED:
                    self._pod_prefixes[prefix] = source
            elif prefix := next((known for known in self._pod_prefixes if text.startswith(known)), ""):
                source = self._pod_prefixes[prefix]
            else:
                break
            line.prefix, line.text = line.prefix + prefix, text[len(prefix) :]
        if depth < _DEEPEST_WRAPPING and (document := _document_in(line.text)) is not None:
            self._open(line, document, source, depth)
        elif prefix := unknown_prefix(line.text):
            first, *others = split_flattened(line.text[len(prefix) :])
            self._add_lines(line, [prefix + first, *others], outer, source, depth, continues=True)
        else:
            self._add_lines(line, [line.text], outer, source, depth, continues=True)

    def _add_lines(
        self, line: Line, texts: list[str], outer: Source, source: Source, depth: int, *, continues: bool
    ) -> None:
        """Add the lines that were found in one. `continues` is false where the first has a header."""
        line.text, *others = texts
        if others and not self._may_split(len(others)):
            line.text, others = " ".join(texts), []
        if continues and not line.prefix:
            # Some viewers wrap only a record's first line, so a bare line follows the last wrapped one.
            self._add(line, self._last_inner.get(outer, source))
        else:
            self._add(line, source)
            self._last_inner.pop(outer, None)
            if len(self._last_inner) > _MOST_REMEMBERED:
                self._last_inner.clear()
            if source != outer:
                self._last_inner[outer] = source
        for text in others:
            if MARK.match(text):
                self._add(Line(text, line.stamp, line.origin), source)
            else:
                self._peel(Line(text, line.stamp, line.origin), outer, depth + 1)

    def _open(self, line: Line, document: Any, source: Source, depth: int) -> None:
        """Open JSON or logfmt, which is one event or a batch of them."""
        events = list(envelopes.events_of(document, {}))
        if len(events) == 1 and events[0] is document and isinstance(document, dict):
            opened = envelopes.open_envelope(line.text, document, source, line.stamp, self._shapes)
            self._unwrap_contents(line, opened, depth)
        elif any(map(envelopes.carries_a_line, events)) and self._may_split(len(events) - 1):
            batch = [self._open_event(event, source, line.stamp) for event in events]
            if is_newest_first((opened.stamp, opened.text) for opened in batch):
                batch.reverse()
            for opened in batch:
                self._unwrap_contents(Line("", origin=line.origin), opened, depth)
        else:
            line.parsed = Parsed()
            self._add(line, source)

    def _open_event(self, event: Any, source: Source, stamp: int) -> envelopes.Opened:
        if isinstance(event, str):
            return envelopes.Opened(event, source, stamp)
        whole = msgspec.json.encode(event).decode()
        if not isinstance(event, dict):
            return envelopes.Opened(whole, source, stamp, Parsed(), final=True)
        return envelopes.open_envelope(whole, event, source, stamp, self._shapes)

    def _unwrap_contents(self, line: Line, opened: envelopes.Opened, depth: int) -> None:
        line.text, line.stamp, line.parsed = opened.text, opened.stamp, opened.parsed
        if opened.final:
            if opened.parsed and opened.parsed.is_klog:
                line.text, line.prefix = line.text.removesuffix("\n"), ""
            self._add(line, opened.source)
        elif opened.parsed:
            self._unwrap(line, opened.source, depth + 1)
        else:
            line.prefix = ""
            parts = self._sources.state_of(opened.source).partial
            if parts and _was_whole(parts[-1], line, partial=opened.partial):
                self._unwrap_parts(opened.source, depth)
            self._join_parts(line, opened.source, depth, partial=opened.partial)

    def _join_parts(self, line: Line, source: Source, depth: int, *, partial: bool) -> None:
        """A container runtime cuts a long line, and marks each part but the last as partial."""
        state = self._sources.state_of(source)
        if not state.partial and not partial:
            self._unwrap(line, source, depth + 1)
            return
        if not state.partial:
            state.partial_since = self._now
        state.partial.append(line)
        parts = len(state.partial)
        if not partial or parts >= _MOST_PARTS or parts * len(line.text) > self._limits.line_length:
            self._unwrap_parts(source, depth)

    def _unwrap_parts(self, source: Source, depth: int) -> None:
        state = self._sources.state_of(source)
        parts, state.partial = state.partial, []
        self._tally.joined += len(parts) - 1
        self._unwrap(replace(parts[0], text="".join(part.text for part in parts)), source, depth + 1)


def _cleaned(text: str) -> str:
    """Text without its newline or a BOM, and klog without a terminal's colours or a browser's no-break spaces."""
    text = text.removesuffix("\n").removeprefix("\ufeff")
    if "\x1b" in text and MARK.search(plain := without_colour(text)):
        text = plain
    if "\xa0" in text and (mark := find_mark(plain := text.replace("\xa0", " "))):
        spaces_are_syntax = "Trace[" in plain or "\xa0" in text[: mark.end()] or plain.startswith('"', mark.end())
        return plain if spaces_are_syntax else text
    return text


def _document_in(text: str) -> Any:
    bare = text.lstrip(" >")
    if bare.startswith(("{", "[{", '["', "[[")):
        return envelopes.read_json(bare.rstrip().removesuffix(","))
    return envelopes.read_logfmt(bare)


def _was_whole(held: Line, following: Line, *, partial: bool) -> bool:
    """Some shippers write Docker's keys and drop every newline, so that a whole line looks like a part."""
    too_short_for_a_part = partial and held.stamp != following.stamp and len(held.text) < _DOCKER_CUT
    record_follows = MARK.match(following.text) is not None and not held.text.endswith("] ")
    return too_short_for_a_part or record_follows
