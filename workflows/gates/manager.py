"""Tracking a job's open gates, and applying the decisions that close them."""

import re
from collections.abc import Sequence
from contextlib import suppress

from temporalio import workflow

from cerebrum import limits
from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.events import ApprovalDecided, ApprovalRequested, DecisionRefused
from cerebrum.payloads.job import Fault, Gate, GateDecision, Receipt
from cerebrum.payloads.signals import GateRequest
from cerebrum.policy import decisions
from cerebrum.util.text import clip
from cerebrum.workflows.parent_channel import ParentChannel
from cerebrum.workflows.recorder import EventRecorder

# All prompts together must fit in one answer to the `status` query, at up to 12 bytes a character.
_SHOWN_CHARS = 128 * limits.KIB


class GateManager:
    """A job's gates. The root job also decides its sub-jobs' gates, so only one decision wins."""

    def __init__(self, recorder: EventRecorder) -> None:
        self.open: dict[str, Gate] = {}
        self.parent: ParentChannel | None = None
        self._recorder = recorder
        self._closed: dict[str, ApprovalDecided] = {}
        self._updated_at = 0

    def snapshot(self) -> list[Gate]:
        room = _SHOWN_CHARS // max(1, len(self.open))
        return [g.model_copy(update={"prompt": clip(g.prompt, room)}) for g in self.open.values()]

    def describe(self) -> str:
        """Return Markdown for Temporal's Web UI."""
        lines = [
            f"- `{gate.gate_id}`"
            + (f", for {_inline_code(gate.approver_role)}" * bool(gate.approver_role))
            for gate in self.open.values()
        ]
        return "\n".join(["Waiting for a person. Signal `approve`, `reject` or `answer`:", *lines])

    async def ask(self, request: GateRequest) -> ApprovalDecided:
        gate_id = request.gate.gate_id
        self.open[gate_id] = request.gate
        self._emit_requested(request)
        decided = ApprovalDecided(gate_id=gate_id, decision="withdrawn")
        try:
            decided = await self._wait(request)
        finally:
            self.open.pop(gate_id, None)
            self._recorder.emit(self._closed.get(gate_id, decided), request.level_id)
        # An update enters the history only when its workflow task completes, and the job's end
        # could be stored before that. Storing the event above triggers the next task.
        await workflow.wait_condition(lambda: _history_length() > self._updated_at)
        return decided

    def record_reused(self, request: GateRequest, decided: ApprovalDecided) -> None:
        """Record a decision that a retry reuses from the earlier job. No gate opens."""
        self._emit_requested(request)
        self._recorder.emit(decided, request.level_id)

    def _emit_requested(self, request: GateRequest) -> None:
        requested = ApprovalRequested(**dict(request.gate), step=request.step)
        self._recorder.emit(requested, request.level_id)

    async def _wait(self, request: GateRequest) -> ApprovalDecided:
        gate_id = request.gate.gate_id
        if self.parent:
            reply = await self.parent.ask(kind="gate", gate=request)
            assert reply.decided is not None
            self._closed[gate_id] = reply.decided
            return reply.decided
        with suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: gate_id in self._closed,
                timeout=request.timeout_s,
                timeout_summary=f"{gate_id}: timeout_s",
            )
        timed_out = ApprovalDecided(
            gate_id=gate_id,
            decision=decisions.DECIDED[request.on_timeout],
            by="timeout",
            comment=f"Nobody decided within {request.timeout_s or 0:g} s.",
            timed_out=True,
        )
        return self._closed.setdefault(gate_id, timed_out)

    def submit(
        self, signal: str | None, arguments: Sequence[str | None]
    ) -> ApprovalDecided | Fault:
        """Apply a decision. It awaits nothing, so a second decision cannot interleave."""
        decision: GateDecision | None = None
        try:
            decision = decisions.read_decision(signal, arguments)
            decided = decisions.decide(decision, self.open)
        except InputError as error:
            refusal = Fault(code=error.code, message=error.message)
            by = decision.by if decision else None
            self._recorder.emit(DecisionRefused(**dict(refusal), by=by, open_gates=list(self.open)))
            return refusal
        if self.parent:
            body = decision.model_dump(exclude_none=True) | {"gate_id": decided.gate_id}
            self.parent.signal(decision.decision, body)
        else:
            self._closed[decided.gate_id] = decided
            del self.open[decided.gate_id]
            if signal is None:
                self._updated_at = _history_length()
        return decided

    async def receipt(self, submitted: ApprovalDecided | Fault) -> Receipt:
        if isinstance(submitted, Fault):
            return Receipt(accepted=False, refusal=submitted)
        gate_id = submitted.gate_id
        if gate_id in self.open:
            await workflow.wait_condition(lambda: gate_id not in self.open)
        if self._closed.get(gate_id) == submitted:
            return Receipt(accepted=True, gate_id=gate_id)
        refusal = Fault(code=ErrorCode.GATE_NOT_OPEN, message=f"Gate '{gate_id}' was closed first.")
        return Receipt(accepted=False, gate_id=gate_id, refusal=refusal)


def _history_length() -> int:
    return workflow.info().get_current_history_length()


def _inline_code(text: str | None) -> str:
    return "`" + re.sub(r"[`\s]+", " ", clip(text or "", 100)) + "`"
