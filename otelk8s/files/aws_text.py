"""What `aws logs ... --output text` prints, as one line of JSON for each event.

Each row is a word in capitals and then the values, in the order of their keys' names, with tabs between them. A
message keeps its own tabs and newlines. https://docs.aws.amazon.com/cli/latest/userguide/cli-usage-output-format.html
"""

import json
import re
from collections.abc import Iterable, Iterator

from otelk8s.files.lines import LONGEST_DOCUMENT, Batches, Buffer

# get-log-events starts with its two tokens, and get-query-results with its status.
_OPENING = re.compile(r"EVENTS\t\d{13}|b/\d++\S*+\tf/\d|RESULTS\t@\w++\t|Complete\r?\nRESULTS\t")
_ROW = re.compile(r"(?:EVENTS|RESULTS|SEARCHEDLOGSTREAMS|STATISTICS|NEXTTOKEN)\t|b/\d++\S*+\tf/\d")
# get-log-events gives no id and no stream. filter-log-events gives both.
_EVENT = re.compile(
    r"EVENTS\t(?:\d{14,}+\t)?(?P<ingestionTime>\d{13})\t(?:(?P<logStreamName>[^\t\s]++)\t(?=.*\t))?"
    r"(?P<message>.*?)(?:\t(?P<timestamp>\d{13}))?",
    re.DOTALL,
)
_FIELD = re.compile(r"RESULTS\t(?P<name>[^\t]++)\t(?P<value>.*)", re.DOTALL)


def aws_text_lines(line: str, buffer: Buffer) -> Batches | None:
    """The events of the output that starts at `line`, or None."""
    if not _OPENING.match(buffer.ahead(20) if line.startswith("Complete") else line):
        return None
    return ([json.dumps(event)] for event in _events(_rows(buffer.whole_lines(LONGEST_DOCUMENT))))


def _rows(lines: Iterable[str]) -> Iterator[str]:
    row = ""
    for line in lines:
        if _ROW.match(line) or len(row) > LONGEST_DOCUMENT:
            yield row.rstrip("\n ")
            row = ""
        row += line
    yield row.rstrip("\n ")


def _events(rows: Iterable[str]) -> Iterator[dict[str, str]]:
    """A query's result has one row for each field. It ends where a field's name comes again."""
    result: dict[str, str] = {}
    for row in rows:
        if event := _EVENT.fullmatch(row):
            yield {key: value for key, value in event.groupdict().items() if value is not None}
        elif field := _FIELD.fullmatch(row):
            if field["name"] in result:
                yield result
                result = {}
            result[field["name"]] = field["value"]
        elif row not in ("", "Complete") and not _ROW.match(row):
            yield {"stream": "", "message": row}
    if result:
        yield result
