"""What a single record says: of a failure, or of the process that wrote it."""

# How the INFO messages that matter begin. Any other INFO record tells a report nothing, so it need not be parsed.
WANTED_INFO = ("Failed calling webhook", "Version: ", "FLAG: --v=")
