"""The signals that are not decisions: events, and those between a sub-job and its parent."""

from typing import Literal

from cerebrum.payloads.base import Payload
from cerebrum.payloads.budget import Amount
from cerebrum.payloads.events import ApprovalDecided
from cerebrum.payloads.job import Gate, GateContext
from cerebrum.payloads.state.waits import OpenWait, WaitResult
from cerebrum.payloads.value import INLINE_BYTES, Value
from cerebrum.payloads.workspace import WorkingFiles

EVENT = "event"
FORWARDED_EVENTS = "sub_job_events"
CHECK_TURN = "check_turn"
TO_PARENT = "sub_job_message"
TO_SUB_JOB = "parent_reply"
RETURN_KEY = "for_parent"


class GateRequest(Payload):
    gate: Gate
    level_id: str | None
    step: str | None = None
    timeout_s: float | None = None
    on_timeout: Literal["reject", "approve"] = "reject"
    context: GateContext | None = None
    inline_bytes: int = INLINE_BYTES
    """Above this size, the approved values are passed by reference."""


class SubJobMessage(Payload):
    """A signal to the parent. `idle` means that it only waits, and returns unspent money."""

    kind: Literal["money", "gate", "wait", "withdraw", "idle", "busy", "outages"]
    job_id: str
    spent: Amount
    number: int = 0
    want: Amount | None = None
    gate: GateRequest | None = None
    wait: OpenWait | None = None
    waiting_for: list[str] = []


class ForwardedEvents(Payload):
    """The `event` signals that were sent to a sub-job, for its root to keep."""

    texts: list[str]


class SubJobReturn(Payload):
    """Extra data for the parent, added to a sub-job's result."""

    output: Value | None = None
    """The output without its `data`, which is in the result."""
    files: WorkingFiles = WorkingFiles()
    verdict: str | None = None
    """FAIL if one of its levels failed, whatever its output says. SKIPPED if all were skipped."""
    failed: str | None = None
    """A level or item that failed, at any depth. It blocks a deployment."""
    passages: Value | None = None
    """What a trial retrieved, for its scorers."""


class ParentReply(Payload):
    number: int
    granted: Amount | None = None
    after_reset: bool = False
    decided: ApprovalDecided | None = None
    waited: WaitResult | None = None
