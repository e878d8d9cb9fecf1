"""The activities by which a retry learns what the earlier job had done."""

from __future__ import annotations

from cerebrum.payloads.base import Payload
from cerebrum.payloads.events import ApprovalDecided
from cerebrum.payloads.job import Gate
from cerebrum.payloads.steps import JournalRequest, Step


class Reuse(Payload):
    all_reused: bool
    """The attempt at that path took answers from the earlier job, and did nothing new."""
    effects: list[str] = []
    """The tools that it called, of those that act outside the job."""


class DecisionRequest(JournalRequest):
    step: str
    gate: Gate


class EarlierDecision(Payload):
    decided: ApprovalDecided | None = None


CHECK_REUSE = Step("check_reuse", JournalRequest, Reuse)
FIND_DECISION = Step("find_decision", DecisionRequest, EarlierDecision)
