"""Paths and pipes to runs of lines. This is the only reader that does I/O."""
