"""The state directory: the queue, the pipeline's held state, and refused data."""
