"""Ids come from a block's own text, so it has the same ones by any route and on any replica."""

from hashlib import blake2s

from otelk8s.model.records import Block

_NO_ID = bytes(16)


def assign_ids(block: Block, *, from_audit_id: bool, salt: str) -> None:
    digest = blake2s((block.identity + salt).encode()).digest()
    block.span_id = digest[16:24]
    if from_audit_id and (audited := _uuid(block.root.fields.get("audit-id", ""))) != _NO_ID:
        block.trace_id = blake2s(audited + salt.encode()).digest()[:16] if salt else audited
    else:
        block.trace_id = digest[:16]


def _uuid(text: str) -> bytes:
    """With its four dashes or with none."""
    digits = text.replace("-", "") if len(text) == 36 and text[8:24:5] == "----" else text
    try:
        found = bytes.fromhex(digits) if len(digits) == 32 else _NO_ID
    except ValueError:
        return _NO_ID
    return found if len(found) == 16 else _NO_ID  # fromhex passes over spaces


def child_id(parent_id: bytes, position: bytes) -> bytes:
    return blake2s(parent_id + position).digest()[:8]
