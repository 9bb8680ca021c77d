"""Text to records and blocks. No I/O, and the time is passed in."""
