"""The state directory: the queue, the assembler's saved state, and refused data."""
