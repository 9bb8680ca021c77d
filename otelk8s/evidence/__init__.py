"""What a single record says: of a request, of a failure, or of the process that wrote it."""

from otelk8s.evidence.lifecycle import LIFECYCLE_OPENINGS
from otelk8s.evidence.table import FAILURES

# How the INFO messages that matter begin. Any other INFO record tells a report nothing, so it need not be parsed.
WANTED_INFO = (*LIFECYCLE_OPENINGS, *(opening for failure in FAILURES for opening in failure.info_openings))
