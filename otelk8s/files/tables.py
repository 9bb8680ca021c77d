"""A CSV table as one line of JSON for each row."""

import importlib.util
import json
from typing import Any

from otelk8s.files.decoding import Unreadable
from otelk8s.files.lines import Batches, Buffer, plain_lines
from otelk8s.klog.grammar import MARK
from otelk8s.wrappings.envelopes import LINE_KEYS


def csv_delimiter(header: str) -> str:
    """The separator of a header row that names a column of log lines, or empty text for any other line."""
    for delimiter in ",;\t":
        names = [name.strip('"\r\n') for name in header[:2000].split(delimiter)]
        if len(names) > 1 and not set(names).isdisjoint(LINE_KEYS) and not MARK.search(header):
            return delimiter
    return ""


def csv_lines(buffer: Buffer, delimiter: str, longest: int) -> Batches:
    csv = _csv_module(longest)
    rows = csv.reader((line + "\n" for batch in plain_lines(buffer, longest) for line in batch), delimiter=delimiter)
    try:
        names = next(rows)
        for row in filter(None, rows):
            yield [json.dumps({"stream": "", **dict(zip(names, row, strict=False))})]
    except csv.Error as error:
        raise Unreadable(f"it starts as CSV and does not go on so ({error})") from None


def _csv_module(longest_field: int) -> Any:
    """The csv module's limit on a field is too low for us, and is shared by the process. So load our own copy."""
    spec: Any = importlib.util.find_spec("_csv")
    csv = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(csv)
    csv.field_size_limit(longest_field)
    return csv
