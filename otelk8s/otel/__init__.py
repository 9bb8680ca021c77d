"""Records and blocks as OTLP."""
