"""A request's whole trace as the rows of one waterfall: its phases, its blocks, and etcd's calls."""

from otelk8s.analysis.requests import Request
from otelk8s.report.waterfall import Row, rows_of

_PHASES = {"priorityandfairness": "waiting for a seat in its priority level"}


def request_rows(request: Request) -> list[Row]:
    details = request.details()
    if not request.joined:
        return [row for block in details.blocks for row in rows_of(block.root)]
    parts = [list(rows_of(block.root, 1)) for block in details.blocks]
    parts += [
        [Row(1, False, each.name, each.start, each.end, _PHASES.get(each.name, ""), "")] for each in details.phases
    ]
    parts += [
        [Row(1, False, each.method, each.start, each.end, f"inside etcd: {each.key}".removesuffix(": "), "")]
        for each in details.etcd_calls
    ]
    root = Row(0, False, request.name, request.start, request.end, "", request.error)
    return [root, *(row for part in sorted(parts, key=lambda rows: rows[0].start) for row in part)]
