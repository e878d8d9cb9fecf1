"""The activities with which a retry looks up what the earlier job did."""

from cerebrum.payloads.base import Payload
from cerebrum.payloads.events import ApprovalDecided
from cerebrum.payloads.job import Gate
from cerebrum.payloads.steps import JournalRequest, Step


class Reuse(Payload):
    all_reused: bool
    """Whether the attempt reused the earlier job's answers and did nothing new."""
    effects: list[str] = []
    """The tools with outside effects that it called."""


class DecisionRequest(JournalRequest):
    step: str
    gate: Gate


class EarlierDecision(Payload):
    decided: ApprovalDecided | None = None


CHECK_REUSE = Step("check_reuse", JournalRequest, Reuse)
FIND_DECISION = Step("find_decision", DecisionRequest, EarlierDecision)
