"""Turns kube-apiserver's klog output into OpenTelemetry traces and structured logs.

These names are the library. Every module below is private.
"""

from otelk8s.library import export_spans, parse
from otelk8s.model.records import Block, Record, Step, Trace

__all__ = ["Block", "Record", "Step", "Trace", "export_spans", "parse"]
