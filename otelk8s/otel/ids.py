"""Ids come from a block's own text, so it has the same ones by any route and on any replica."""

import re
from hashlib import blake2s

from otelk8s.model.records import Block

_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-fA-F]{32}")
_NO_ID = bytes(16)


def assign_ids(block: Block, *, from_audit_id: bool, salt: str) -> None:
    digest = blake2s((block.identity + salt).encode()).digest()
    block.trace_id, block.span_id = digest[:16], digest[16:24]
    audit_id = block.root.fields.get("audit-id")
    if from_audit_id and audit_id and _UUID.fullmatch(audit_id):
        audited = bytes.fromhex(audit_id.replace("-", ""))
        if audited != _NO_ID:
            block.trace_id = blake2s(audited + salt.encode()).digest()[:16] if salt else audited


def child_id(parent_id: bytes, position: bytes) -> bytes:
    return blake2s(parent_id + position).digest()[:8]
