"""A coverage-guided fuzzer for the parser. docs/development.md says how to run it."""

import math
import sys

import atheris

with atheris.instrument_imports(include=["otelk8s"]):
    from otelk8s.files.decoding import Unreadable
    from tests.support.reading import NOW, assemble, assembler_of, comparable, convert, encode, run_of


def one_input(data):
    """As a file, as shipped records in two chunks, and by the fast path beside the plain one."""
    try:
        outputs = [convert([data])]
    except Unreadable:
        return
    stamped = [(0, line) for line in data.decode(errors="replace").split("\n")]
    assembler = assembler_of()
    records = [record for part in (stamped[2:], stamped[:2]) if part for record in assembler.feed(run_of(part), 0, NOW)]
    assembler.changes()
    outputs.append(encode(records + assembler.expire(math.inf), steps="spans" if len(data) % 2 else "events"))
    assert all(span.start <= span.end for output in outputs for span in output.spans)
    fast, plain = (assemble([line for _, line in stamped], len(data), fast=fast)[0] for fast in (True, False))
    assert comparable(fast) == comparable(plain)


atheris.Setup(sys.argv, one_input)
atheris.Fuzz()
