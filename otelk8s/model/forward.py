"""What both ends of the Forward protocol share."""

from hashlib import sha512


def digest(salt: bytes, hostname: bytes, nonce: bytes, shared_key: str) -> bytes:
    return sha512(salt + hostname + nonce + shared_key.encode()).hexdigest().encode()


def array_header(count: int) -> bytes:
    return b"\xdd" + count.to_bytes(4, "big")
