"""What a sub-job and its parent say to each other, by signal."""

from __future__ import annotations

from typing import Literal

from cerebrum.payloads.base import Payload
from cerebrum.payloads.events import ApprovalDecided
from cerebrum.payloads.files import Files
from cerebrum.payloads.job import Gate
from cerebrum.payloads.value import Value
from cerebrum.policy.ledger import Amount

TO_PARENT = "sub_job_message"
TO_SUB_JOB = "parent_reply"
HANDBACK = "for_parent"


class GateRequest(Payload):
    gate: Gate
    level_id: str | None
    step: str | None = None
    timeout_s: float | None = None
    on_timeout: Literal["reject", "approve"] = "reject"


class Message(Payload):
    """`idle` says that the sub-job only waits for people, and gives back its unspent money."""

    kind: Literal["money", "gate", "withdraw", "idle", "busy", "outages"]
    job_id: str
    spent: Amount
    number: int = 0
    want: Amount | None = None
    gate: GateRequest | None = None
    waiting_for: list[str] = []


class Handback(Payload):
    """What a sub-job's parent needs beyond its result, to which this is added."""

    output: Value | None = None
    """Without its `data`, which the result has."""
    files: Files = Files()
    verdict: str | None = None
    """FAIL if one of its levels ended so, whatever its output says."""
    failed: str | None = None
    """A level or an item that ended in FAIL, at any depth, and so rules out a deployment."""


class Reply(Payload):
    number: int
    granted: Amount | None = None
    after_reset: bool = False
    decided: ApprovalDecided | None = None
