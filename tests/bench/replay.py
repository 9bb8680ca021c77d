"""Real logs, replayed for ever. Each copy has its own times, block numbers and audit ids, so none is a repeat."""

import functools
import hashlib
import itertools
import random
import re
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from tests.support import ROOT, SHARED

START = datetime(2025, 1, 2, tzinfo=UTC)

# I0702 15:34:59.285923       1 options.go:220]
_KLOG_HEADER = r"[IWEF](?P<klog>\d{4} \d\d:\d\d:\d\d\.\d{6}) +\d+ \S+:\d+\] "
# A record of klog's text or JSON format, of the audit log or of etcd begins with its time.
_RECORD_TIME = re.compile(
    rf'{_KLOG_HEADER}|\{{"ts":(?P<epoch_ms>[\d.]+)|\{{.*?"(?:ts|stageTimestamp)":"(?P<rfc3339>[^"]+)"'
)
# Where a log that has lost its newlines had them. The `Trace[` on a block's first line follows the header's `]`.
_LOST_NEWLINE = re.compile(rf" (?={_KLOG_HEADER})|(?<!\d\]) (?=Trace\[\d+\]: )")
# Trace[682396291]: [692.901813ms] [692.901813ms] END
BLOCK_END = re.compile(r"Trace\[(\d+)\]: \[\S+\] \[\S+\] END")
_BLOCK_NUMBER = re.compile(r"Trace\[\d+\]")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_EPOCH_MS = re.compile(r'\{"ts":(\d+)')
# Each way that these logs print a time, up to its minute. Copies move by whole minutes, since Kubernetes 1.20 prints
# 00 for the seconds of every step.
_PRINTED_MINUTES = {
    "%m%d %H:%M": re.compile(r"(?<=^[IWEF])\d{4} \d\d:\d\d", re.MULTILINE),
    "%d-%b-%Y %H:%M": re.compile(r"(?<=\()\d\d-[A-Z][a-z]{2}-\d{4} \d\d:\d\d"),
    "%H:%M": re.compile(r"(?<=\()\d\d:\d\d(?=:\d\d\.\d{3}\))"),
    "%Y-%m-%d %H:%M": re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d"),
    "%Y-%m-%dT%H:%M": re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d"),
}
_PRINTED_YEAR = re.compile(r'(?:\(\d\d-[A-Z][a-z]{2}-|\(started: |"ts":"|Timestamp":")(\d{4})')

_block_numbers = itertools.count(10**9)


class Line(NamedTuple):
    instant: int  # the time of the record that the line belongs to, in nanoseconds
    text: str
    starts_record: bool


def _lines_of(text, year):
    instant = 0
    for line in text.splitlines():
        if found := _RECORD_TIME.match(line):
            instant = _instant(found, year)
        if instant:
            yield Line(instant, line, starts_record=bool(found))


def _instant(found, year):
    if found["epoch_ms"]:
        return round(float(found["epoch_ms"]) * 1000) * 1000
    moment = datetime.fromisoformat(found["rfc3339"] or f"{year}{found['klog']}Z")
    return int(moment.timestamp()) * 10**9 + moment.microsecond * 1000


def _minute_of(instant):
    return datetime.fromtimestamp(instant // 10**9, UTC).replace(second=0)


@dataclass(frozen=True)
class Log:
    """A recorded log, and the minutes in which it begins and ends."""

    text: str
    first_minute: datetime
    last_minute: datetime

    @classmethod
    def read(cls, path):
        text = path.read_text().strip()
        if "\n" not in text:
            text = _LOST_NEWLINE.sub("\n", text)
        printed_year = _PRINTED_YEAR.search(text)
        instants = [line.instant for line in _lines_of(text, printed_year[1] if printed_year else START.year)]
        return cls(text, _minute_of(min(instants)), _minute_of(max(instants)))

    @functools.cached_property
    def _layouts(self):
        return [layout for layout, pattern in _PRINTED_MINUTES.items() if pattern.search(self.text)]

    def copy(self, minute, serial):
        """The log as if it began in that minute. Logs that are copied with one serial number share their audit ids."""
        shift = minute - self.first_minute
        text = _EPOCH_MS.sub(lambda found: f'{{"ts":{int(found[1]) + shift // timedelta(milliseconds=1)}', self.text)
        for layout in self._layouts:
            text = _replace(_PRINTED_MINUTES[layout], functools.partial(self._moved, layout=layout, shift=shift), text)
        text = _replace(_BLOCK_NUMBER, lambda _: f"Trace[{next(_block_numbers)}]", text)
        text = _replace(_UUID, lambda old: str(uuid.UUID(bytes=hashlib.md5(f"{serial}{old}".encode()).digest())), text)
        return Log(text, minute, self.last_minute + shift)

    def lines(self):
        return _lines_of(self.text, self.first_minute.year)

    def _moved(self, printed, layout, shift):
        if "%Y" in layout:
            return format(datetime.strptime(printed, layout) + shift, layout)
        return format(datetime.strptime(f"{self.first_minute.year} {printed}", f"%Y {layout}") + shift, layout)


def _replace(pattern, new_text, text):
    """Equal matches get the same new text."""
    remembered = functools.cache(new_text)
    return pattern.sub(lambda found: remembered(found[0]), text)


@functools.cache
def apiserver_logs(layout="text"):
    """The bundled log of blocks, and the shared ones where they are present. `layout` is `text` or `json`."""
    paths = [ROOT / "tests" / "support" / "blocks-sample.log"]
    paths += sorted(SHARED.glob("recordings/*/apiserver.log")) + sorted(SHARED.glob("logs/*.txt"))
    logs = [Log.read(path) for path in paths]
    return [log for log in logs if log.text.startswith("{") == (layout == "json")]


def copies(logs):
    """One log after another for ever, in a seeded order, each beginning in the minute after the last one's end."""
    minute, serials, shuffler = START, itertools.count(), random.Random(1)
    while True:
        for log in shuffler.sample(logs, len(logs)):
            copy = log.copy(minute, next(serials))
            yield copy
            minute = copy.last_minute + timedelta(minutes=1)


def replay(logs):
    return (line for copy in copies(logs) for line in copy.lines())


def parts(lines, count):
    """Lists of `count` lines, or a few more so that each ends with a whole record."""
    part = []
    for line in lines:
        if len(part) >= count and line.starts_record:
            yield part
            part = []
        part.append(line)
    yield part


def block_numbers(lines):
    """Of the blocks that end in these lines."""
    return [int(number) for line in lines for number in BLOCK_END.findall(line.text)]
