"""The activities with which a retry looks up what the earlier job did."""

from cerebrum.payloads.activities.core import ActivityDef, JournalRequest
from cerebrum.payloads.base import Payload
from cerebrum.payloads.events import ApprovalDecided
from cerebrum.payloads.job import Gate


class ReuseCheck(Payload):
    all_reused: bool
    """Whether the attempt reused the earlier job's answers and did nothing new."""
    effects: list[str] = []
    """The tools with outside effects that it called."""


class DecisionQuery(JournalRequest):
    step: str
    gate: Gate


class EarlierDecision(Payload):
    decided: ApprovalDecided | None = None


CHECK_REUSE = ActivityDef("check_reuse", JournalRequest, ReuseCheck)
FIND_DECISION = ActivityDef("find_decision", DecisionQuery, EarlierDecision)
