"""Tracking a job's open gates, and applying the decisions that close them."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import workflow

from cerebrum import limits
from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.events import ApprovalDecided, ApprovalRequested, DecisionRefused
from cerebrum.payloads.job import Fault, Gate, GateDecision, Receipt
from cerebrum.payloads.signals import GateRequest
from cerebrum.payloads.user_metadata import fit_summary
from cerebrum.payloads.value import encode
from cerebrum.policy import decisions
from cerebrum.util.text import clip
from cerebrum.workflows.gates.forms import OpenForm
from cerebrum.workflows.parent_channel import ParentChannel
from cerebrum.workflows.recorder import EventRecorder

# All prompts together must fit in one answer to the `status` query, at up to 12 bytes a character.
_SHOWN_CHARS = 128 * limits.KIB
_SHOWN_FORM_BYTES = 400 * limits.KIB

_Submitted = ApprovalDecided | Receipt | asyncio.Task[ApprovalDecided | Receipt]
"""A decision that was applied, the receipt of a refused one, or one that is being checked."""


class GateManager:
    """A job's gates. The root job also decides its sub-jobs' gates, so only one decision wins."""

    def __init__(self, recorder: EventRecorder) -> None:
        self.open: dict[str, Gate] = {}
        self.parent: ParentChannel | None = None
        self._recorder = recorder
        self._closed: dict[str, ApprovalDecided] = {}
        self._forms: dict[str, OpenForm] = {}
        self._updated_at = 0

    def snapshot(self) -> list[Gate]:
        """Return the open gates. Prompts are clipped, and forms left out, if there is no room."""
        room, form_room = _SHOWN_CHARS // max(1, len(self.open)), _SHOWN_FORM_BYTES
        gates = [g.model_copy(update={"prompt": clip(g.prompt, room)}) for g in self.open.values()]
        for gate in gates:
            if gate.form is not None and form_room >= 0:
                form_room -= len(encode([gate.form, gate.values]))
            if form_room < 0:
                gate.form = gate.values = None
        return gates

    async def ask(self, request: GateRequest) -> ApprovalDecided:
        gate_id = request.gate.gate_id
        self.open[gate_id] = request.gate
        if request.gate.form is not None:
            self._forms[gate_id] = OpenForm(
                request, lambda: gate_id in self.open and gate_id not in self._closed
            )
        self._emit_requested(request)
        decided = ApprovalDecided(gate_id=gate_id, decision="withdrawn")
        try:
            decided = await self._wait(request)
        finally:
            self.open.pop(gate_id, None)
            self._forms.pop(gate_id, None)
            self._recorder.emit(self._closed.get(gate_id, decided), request.level_id)
        # An update enters the history only when its workflow task completes, and the job's end
        # could be stored before that. Storing the event above triggers the next task.
        await workflow.wait_condition(lambda: _history_length() > self._updated_at)
        return decided

    def record_reused(self, request: GateRequest, decided: ApprovalDecided) -> None:
        """Record a decision that a retry reuses, or an experiment makes. No gate opens."""
        self._emit_requested(request)
        self._recorder.emit(decided, request.level_id)

    def _emit_requested(self, request: GateRequest) -> None:
        context = request.context
        if context and request.timeout_s:
            deadline = workflow.now() + timedelta(seconds=request.timeout_s)
            timeout = {"deadline": deadline, "on_timeout": request.on_timeout}
            context = context.model_copy(update=timeout)
        requested = ApprovalRequested(**dict(request.gate), step=request.step, context=context)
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
                timeout_summary=fit_summary(f"{gate_id}: timeout_s"),
            )
        if gate_id in self._closed:
            return self._closed[gate_id]
        timed_out = ApprovalDecided(
            gate_id=gate_id,
            decision=decisions.DECIDED[request.on_timeout],
            by="timeout",
            comment=f"Nobody decided within {request.timeout_s or 0:g} s.",
            timed_out=True,
        )
        if form := self._forms.get(gate_id):
            # Decisions that came in time go first, even if their checks end after the deadline.
            async with form.turn:
                checked = await form.check(GateDecision(decision=request.on_timeout))
                if checked and checked.refusal:
                    timed_out.decision = "rejected"
                    timed_out.comment = f"{timed_out.comment} {checked.refusal.message}"
                elif checked:
                    timed_out.values, timed_out.values_ref = checked.values, checked.values_ref
        return self._closed.setdefault(gate_id, timed_out)

    def submit(self, signal: str | None, arguments: Sequence[str | None]) -> _Submitted:
        """Apply a decision. It awaits nothing, so a second decision cannot interleave.

        At a gate with a form, the decision instead joins the queue for its check.
        """
        decision: GateDecision | None = None
        try:
            decision = decisions.read_decision(signal, arguments)
            decided = decisions.decide(decision, self.open)
        except InputError as error:
            gate_id = (decision and decision.gate_id) or ""
            is_late = error.code in (ErrorCode.GATE_NOT_OPEN, ErrorCode.NO_OPEN_GATE)
            late = self._too_late(gate_id) if is_late and gate_id in self._closed else error
            return self._refuse(Fault(code=error.code, message=late.message), decision)
        if signal is None and not self.parent:
            self._updated_at = _history_length()
        if form := self._forms.get(decided.gate_id):
            return asyncio.create_task(self._check_and_apply(form, decision, decided))
        return self._apply(decision, decided)

    async def _check_and_apply(
        self, form: OpenForm, decision: GateDecision, decided: ApprovalDecided
    ) -> ApprovalDecided | Receipt:
        gate_id = decided.gate_id
        async with form.turn:
            checked = await form.check(decision)
            if checked is None:
                return self._refuse(self._too_late(gate_id), decision, gate_id=gate_id)
            if refusal := checked.refusal:
                refusal.message = f"Gate '{gate_id}' stays open. {refusal.message}"
                return self._refuse(refusal, decision, gate_id=gate_id, fields=checked.fields)
            decided.values, decided.values_ref = checked.values, checked.values_ref
            return self._apply(decision, decided)

    def _apply(self, decision: GateDecision, decided: ApprovalDecided) -> ApprovalDecided:
        if self.parent:
            body = decision.model_dump(exclude_none=True) | {"gate_id": decided.gate_id}
            self.parent.signal(decision.decision, body)
        else:
            self._closed[decided.gate_id] = decided
            del self.open[decided.gate_id]
        return decided

    def _refuse(self, refusal: Fault, decision: GateDecision | None, **details: Any) -> Receipt:
        by = decision.by if decision else None
        self._recorder.emit(DecisionRefused(**dict(refusal), by=by, open_gates=list(self.open)))
        return Receipt(accepted=False, refusal=refusal, **details)

    def _too_late(self, gate_id: str) -> Fault:
        closed = self._closed.get(gate_id) or ApprovalDecided(gate_id=gate_id, decision="withdrawn")
        status = "timed_out" if closed.timed_out else closed.decision
        message = decisions.describe_closed(gate_id, status, closed.by)
        return Fault(code=ErrorCode.GATE_NOT_OPEN, message=message)

    async def receipt(self, submitted: _Submitted) -> Receipt:
        decided = await submitted if isinstance(submitted, asyncio.Task) else submitted
        if isinstance(decided, Receipt):
            return decided
        gate_id = decided.gate_id
        if gate_id in self.open:
            await workflow.wait_condition(lambda: gate_id not in self.open)
        if self._closed.get(gate_id) == decided:
            return Receipt(accepted=True, gate_id=gate_id)
        return Receipt(accepted=False, gate_id=gate_id, refusal=self._too_late(gate_id))


def _history_length() -> int:
    return workflow.info().get_current_history_length()
