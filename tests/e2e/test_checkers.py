"""The checkers that lie beside the checkout, on the command line."""

import shlex
import subprocess
import sys

import pytest

from tests.support import SHARED, needs_shared
from tests.support.process import OTELK8S, environment


@needs_shared
@pytest.mark.parametrize(
    ("checker", "arguments"),
    [
        ("conformance", []),
        ("conformance", [SHARED / "cases" / "forms"]),
        ("fidelity", []),
        ("incidents", []),
        ("verdicts", []),
        ("outages", []),
        ("outages", ["--without-etcd"]),
    ],
)
def test_the_checker_passes(checker, arguments):
    command = [sys.executable, "-B", SHARED / "tools" / f"{checker}.py", "--command", shlex.join(OTELK8S), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=environment())
    assert done.returncode == 0, done.stdout + done.stderr
