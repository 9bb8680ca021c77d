"""Installed outside the checkout."""

import subprocess
import sys

import pytest

from tests.support import ROOT, logs
from tests.support.process import environment


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_demo_and_convert_work(tmp_path, way):
    def run(*command, **options):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=environment(), **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    package = f"git+{ROOT.as_uri()}"
    if way == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
        package = next(tmp_path.glob("*.whl"))
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "--quiet", package)
    assert "Slowest requests" in run("venv/bin/otelk8s", "demo")
    run("venv/bin/otelk8s", "demo", "--html", "demo.html")
    assert "resourceSpans" in run("venv/bin/otelk8s", "convert", input="\n".join(logs.LOG))
