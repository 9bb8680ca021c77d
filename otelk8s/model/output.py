"""What the pipeline has finished."""

import msgspec

from otelk8s.model.records import Record, Run
from otelk8s.model.sources import Source


class Output(msgspec.Struct):
    """The result of one call to the pipeline, ready to be encoded or reported on."""

    records: dict[Source, list[Record]] = {}  # by their source with all its resource attributes
    in_order: list[Record] = []  # the same as they were read, with those that `include` left out
    passed_by: list[Run] = []  # runs that `include` left out before they were read
    excluded: int = 0  # how many lines and records `include` left out
