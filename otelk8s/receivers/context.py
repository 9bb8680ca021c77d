"""What every receiver is given."""

import hmac
import ssl
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from otelk8s.model.limits import Limits, Refused
from otelk8s.model.records import Chunk
from otelk8s.model.sections import ServerTls
from otelk8s.model.settings import UsageError
from otelk8s.model.telemetry import Telemetry
from otelk8s.receivers.budget import Budget

# Takes a receiver's name, chunks, and the seconds to wait for room. Returns once they are stored, or raises Busy.
Submit = Callable[[str, Sequence[Chunk], float], Awaitable[None]]

# Fluent Bit can lose records to a 503, so a short wait is better.
OTLP_PATIENCE = 3.0
RETRY_SECONDS = 5


@dataclass(frozen=True)
class Context:
    submit: Submit
    telemetry: Telemetry
    limits: Limits
    budget: Budget
    line_keys: tuple[str, ...]
    returned_prefixes: tuple[str, ...] = ()  # of the tags under which records go back over Forward


def server_context(tls: ServerTls | None, key: str) -> ssl.SSLContext | None:
    if not tls:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(tls.cert_file, tls.key_file, password="")
        if tls.client_ca_file:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(tls.client_ca_file)
    except OSError as error:
        files = ", ".join(filter(None, (tls.cert_file, tls.key_file, tls.client_ca_file)))
        raise UsageError(f"receivers.{key}.tls: cannot load {files}: {error.strerror}") from None
    return context


def check_token(expected: str, authorization: str) -> None:
    scheme, _, token = authorization.partition(" ")
    matches = hmac.compare_digest(token.strip().encode(errors="replace"), expected.strip().encode())
    if expected and not (matches and scheme.lower() == "bearer"):
        raise Refused("unauthenticated", "its bearer token is missing or wrong")
