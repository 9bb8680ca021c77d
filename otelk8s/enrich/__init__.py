"""A source's resource attributes."""
