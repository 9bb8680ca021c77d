"""Ids come from a block's own text, so it has the same ones by any route and on any replica."""

import re
from hashlib import blake2b

from otelk8s.model.records import Block

_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-fA-F]{32}")


def assign_ids(block: Block, *, from_audit_id: bool, salt: str) -> None:
    digest = blake2b((block.identity + salt).encode(), digest_size=24).digest()
    block.trace_id, block.span_id = digest[:16], digest[16:]
    audit_id = block.root.fields.get("audit-id")
    if from_audit_id and audit_id and _UUID.fullmatch(audit_id):
        audited = bytes.fromhex(audit_id.replace("-", ""))
        if any(audited):
            block.trace_id = blake2b(audited + salt.encode(), digest_size=16).digest() if salt else audited


def child_id(parent_id: bytes, position: bytes) -> bytes:
    return blake2b(parent_id + position, digest_size=8).digest()
