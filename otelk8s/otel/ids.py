"""Ids come from a block's own text, so it has the same ones by any route and on any replica."""

from binascii import unhexlify
from hashlib import blake2s

from otelk8s.model.records import Block

_NO_ID = bytes(16)


def assign_ids(blocks: list[Block], *, from_audit_id: bool, salt: str) -> None:
    for block in blocks:
        digest = blake2s((block.identity + salt).encode()).digest()
        block.span_id = digest[16:24]
        text = block.root.fields.get("audit-id", "") if from_audit_id else ""
        if len(text) == 36 and text[8] == text[13] == text[18] == text[23] == "-":
            text = text.replace("-", "", 4)
        try:
            audited = unhexlify(text) if len(text) == 32 else _NO_ID
        except ValueError:
            audited = _NO_ID
        if audited == _NO_ID:
            block.trace_id = digest[:16]
        else:
            block.trace_id = blake2s(audited + salt.encode()).digest()[:16] if salt else audited


def child_id(parent_id: bytes, position: bytes) -> bytes:
    return blake2s(parent_id + position).digest()[:8]
