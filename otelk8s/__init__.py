"""Turns a Kubernetes control plane's logs into OpenTelemetry traces and structured logs, and says what went wrong.

These names are the library. Every module below is private.
"""

from otelk8s.library import export_spans, make_report, parse
from otelk8s.model.records import Block, Record, Step, Trace

__version__ = "0.1.0"
__all__ = ["Block", "Record", "Step", "Trace", "export_spans", "make_report", "parse"]
