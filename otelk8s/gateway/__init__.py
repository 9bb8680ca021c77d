"""The long-running process: wiring, lifecycle and the admin port."""
