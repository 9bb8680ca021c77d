"""Logs with faults of many kinds, for property tests."""

import random
from datetime import timedelta

from hypothesis import strategies as st

from tests.support import logs

_ODD_LINES = [
    "",
    "\tstack",
    "stray",
    '{"msg":"x"}',
    "a=1 b=2",
    " >",
    "panic: x",
    "Trace[1]: [1s] [1s] END",
    "Trace[1]: [1s] [1s] old",
    "I0314 09:26:50.000100       1 server.go:1] Version: v1.30.0",
    'I0314 09:26:50.000100       1 a.go:1] "m" out=<',
    "I1399 09:26:50.000100       1 a.go:1] no such day",
    "W0315 00:00:00.000000       1 a.go:1] next day",
    f"{logs.AFTER} {logs.BEFORE}",
    f"{logs.AFTER}\n{logs.BEFORE}",
    f"{logs.AFTER}\r",
    f"[pod/a/b] {logs.AFTER}",
    f"x {logs.AFTER}",
    f"2025-03-14T09:26:50Z stderr P {logs.AFTER}",
]
_SPLINTERS = [
    "]",
    "[",
    '"',
    "\\",
    " ",
    "\n",
    "-",
    "0",
    "9",
    ":",
    ",",
    "ms",
    "END",
    "(",
    "Trace[1]: ",
    ",err:x",
    "\x1b[0m",
    "µ",
    "\xa0",
    "\t",
]
_STEPS = ("Txn call completed", "Conversion done", "Request completed", "About to Encode")
_NESTED = ("GuaranteedUpdate etcd3", "Call validating webhook", "List(recursive=true) etcd3")
_FIELDS = {
    "accept": ("", "*/*", "application/json, */*"),
    "audit-id": (logs.AUDIT_ID, "", "not a uuid"),
    "client": ("::1", "192.0.2.1"),
    "resource": ("pods", "", "/v1, Resource=pods"),
    "url": ("/api/v1/pods", "", "/api/v1/nodes/µ?limit=1"),
    "verb": ("PUT", "LIST"),
    "len": ("3", "x"),
    "err": ("<nil>", 'a "b", c 5ms (09:26:53.000)', "a,len:3", "dial [::1]:1"),
    "Depth": ("2",),
}


def _fields(outline, values):
    keys = outline.sample(list(_FIELDS), outline.choice([0, 0, 1, 3, 5]))
    return ",".join(f"{key}:{values.choice(_FIELDS[key])}" for key in keys)


def _items(outline, values, depth=0):
    lines = []
    for _ in range(outline.randrange(3)):
        fields = _fields(outline, values)
        took = f"{fields} {values.choice(['{ms}', '{ms}', '0', '-3'])}ms".lstrip()
        if depth < 2 and outline.random() < 0.4:
            lines.append(f'{" " * depth}["{outline.choice(_NESTED)}" {took} ({{start}})')
            lines += _items(outline, values, depth + 1)
            lines[-1] += "]"
        else:
            lines.append(f'{" " * depth}---"{outline.choice(_STEPS)}" {took} ({{end}})')
    return lines


def _varied_lines(rng):
    """Blocks of a few outlines among other records, around the end of a minute or of a day."""
    moment = logs.START.replace(hour=rng.choice([9, 23]), minute=59, second=57)
    outlines = [rng.random() for _ in range(2)]
    lines = []
    for number in range(1, 9):
        lines += [line for _, line in logs.stamped_lines(rng.random(), rng.randrange(5), 0.2, start=moment)]
        moment += timedelta(milliseconds=rng.randrange(50, 1200))
        outline = random.Random(rng.choice(outlines))
        milliseconds = rng.choice([501, 999, 2500, 61_000])
        lines += logs.block(number, moment, milliseconds, _items(outline, rng), "Update", _fields(outline, rng))
    return [line.replace("[61.", "[1m1.") for line in lines]


@st.composite
def damaged_logs(draw):
    rng = random.Random(draw(st.integers(0, 2**32)))
    lines = _varied_lines(rng) + logs.UPDATE
    for _ in range(draw(st.integers(0, 6))):
        at = rng.randrange(len(lines))
        place = rng.choice([rng.randrange(len(lines[at]) + 1), max(0, len(lines[at]) - rng.randrange(30))])
        lines[at : at + 1] = rng.choice(
            [
                [],
                [lines[at], rng.choice(_ODD_LINES)],
                [lines[at][:place]],
                [lines[at][:place] + rng.choice(_SPLINTERS) + lines[at][place + rng.randrange(2) :]],
                [lines[at], rng.choice(lines)],
            ]
        )
    return lines
