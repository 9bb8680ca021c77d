"""The pipeline with no process around it."""

import random
from datetime import UTC, datetime

from msgspec.structs import replace

from otelk8s.enrich.resources import Defaults, Enricher
from otelk8s.klog.assembler import Assembler, Reading
from otelk8s.klog.clock import Calendar
from otelk8s.klog.files import FileReader
from otelk8s.model.limits import Limits
from otelk8s.model.records import Run
from otelk8s.model.sources import Source
from otelk8s.model.timestamps import HOUR
from otelk8s.pipeline import Pipeline, Shaping
from tests.support import logs
from tests.support.otlp import Output

SOURCE = Source(name="test")


def instant(text):
    moment = datetime.fromisoformat(text)
    return (
        int(moment.replace(tzinfo=moment.tzinfo or UTC, microsecond=0).timestamp()) * 10**9 + moment.microsecond * 1000
    )


NOW = instant("2026-02-10T12:00:00")


def read(log, *, zone=UTC, year=None, **options):
    """The records of text, a list of lines, or a list of chunks of bytes, read as a file."""
    if isinstance(log, list) and not (log and isinstance(log[0], bytes)):
        log = "\n".join(log) + "\n"
    chunks = log if isinstance(log, list) else [log.encode() if isinstance(log, str) else log]
    assembler = Assembler(Reading(Calendar(zone, year), ordered=True, **options))
    reader = FileReader(assembler, options.get("limits", Limits()).line_length, lambda: NOW)
    return [record for batch in reader.read(chunks, SOURCE) for record in batch] + assembler.close()


def encode(records, **shaping):
    pipeline = Pipeline(Enricher(Defaults({}, "kube-apiserver")), Shaping(**shaping))
    output = Output()
    for batch in pipeline.encode(pipeline.finish(records), ("traces", "logs")):
        output.add(batch.signal, batch.body)
    return output


def convert(log, **options):
    return encode(read(log, **options))


def run_of(stamped, source=SOURCE):
    stamps, texts = zip(*stamped, strict=True)
    return Run(source, list(texts), stamps, [None] * len(texts))


def cut(items, rng, largest):
    """Into runs of random length."""
    pieces, position = [], 0
    while position < len(items):
        pieces.append(items[position : (position := position + rng.randint(1, largest))])
    return pieces


def assemble(lines, seed, **options):
    """The records and tally of lines that are shipped in random chunks: with no times, late, or from another zone."""
    assembler = Assembler(Reading(**options))
    stamped = [(0, line) for line in lines]
    if seed % 3:
        first = next(logs.stamped_lines(0, 1, start=logs.START.replace(minute=59, second=57)))[0]
        stamped = [(first - seed % 3 // 2 * 2 * HOUR + position, line) for position, line in enumerate(lines)]
    records = [
        record for part in cut(stamped, random.Random(seed), 30) for record in assembler.feed(run_of(part), 0, NOW)
    ]
    return records + assembler.close(), assembler.tally


def comparable(records):
    """Each source's records in their order, but for which template, if any, read a block."""
    ordered = sorted(records, key=lambda each: each.source.key)
    return [replace(each, block=each.block and replace(each.block, template=0)) for each in ordered]
