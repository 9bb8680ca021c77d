"""What both ends of the Forward protocol share."""

from hashlib import sha512

import msgpack

HOSTNAME = b"otelk8s"  # in the handshake
# Fluent Bit puts records that have an OTLP resource between two entries that are no records, with these seconds.
GROUP_START_SECONDS, GROUP_END_SECONDS = 0xFFFFFFFF, 0xFFFFFFFE
GROUP_END: bytes = msgpack.packb([[msgpack.ExtType(0, GROUP_END_SECONDS.to_bytes(4, "big") + bytes(4)), {}], {}])


def digest(salt: bytes, hostname: bytes, nonce: bytes, shared_key: str) -> bytes:
    return sha512(salt + hostname + nonce + shared_key.encode()).hexdigest().encode()


def array_header(count: int) -> bytes:
    return b"\xdd" + count.to_bytes(4, "big")
