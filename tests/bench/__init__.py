"""Benchmarks. Speed and memory are judged here, and never in a test."""

import sys

_missed = []


def target(name, value, most, unit=""):
    met = value <= most
    print(f"{'met   ' if met else 'MISSED'}  {name}: {value:.3g}{unit}, at most {most:g}{unit}", flush=True)
    if not met:
        _missed.append(name)


def finish():
    sys.exit(f"missed: {', '.join(_missed)}" if _missed else 0)
