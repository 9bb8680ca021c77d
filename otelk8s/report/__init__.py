"""What was slow and why: as JSON, on a terminal, and as a page."""
