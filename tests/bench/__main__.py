"""python -m tests.bench [NAME]..."""

import sys
import tempfile
from pathlib import Path

from tests.bench import durability, files, finish, stages, throughput

BENCHMARKS = {
    "cpu": throughput.cpu,
    "steady": throughput.steady,
    "scale": throughput.scale,
    "otlp": throughput.otlp,
    "kafka": throughput.kafka,
    "stages": stages.stages,
    "backlog": durability.backlog,
    "faults": durability.faults,
    "limits": durability.limits,
    "report": files.report,
    "parse": files.parse,
}

for name in sys.argv[1:] or ["cpu", "steady", "scale"]:
    print(f"\n## {name}\n", flush=True)
    # Not the system's temporary directory, which may be in memory.
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder:
        BENCHMARKS[name](Path(folder).resolve())
finish()
