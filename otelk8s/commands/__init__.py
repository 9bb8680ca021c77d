"""The work of each command that reads files."""


class Failed(Exception):
    """The command could not do its job. The message says why."""
