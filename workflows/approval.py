"""Asking a person: at a `human_approval` level, and before a large budget is spent."""

from __future__ import annotations

from cerebrum.payloads import steps
from cerebrum.payloads.job import Fault, Gate
from cerebrum.payloads.links import GateRequest
from cerebrum.payloads.value import Value
from cerebrum.spec.scenario import GateLevel
from cerebrum.workflows import prompts
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.endings import JobEnd
from cerebrum.workflows.produced import Produced


async def ask_person(job: Job, level: GateLevel, place: Place) -> Produced:
    wording, scope = prompts.wording(job, place)
    request = steps.RenderRequest(job=job.ref, wording=wording, scope=scope)
    question = (await job.run(steps.RENDER, request, place, "ask a person")).prompt
    gate = Gate(
        gate_id=job.state.name_prefix + job.unique_name(place),
        prompt=question.data + ("…" if question.ref else ""),
        prompt_ref=question.ref,
        approver_role=level.approver_role,
        options=level.options,
    )
    return await _decided(
        job,
        GateRequest(
            gate=gate, level_id=level.id, timeout_s=level.timeout_s, on_timeout=level.on_timeout
        ),
    )


async def confirm_budget(job: Job, place: Place) -> None:
    gate = Gate(
        gate_id=job.unique_name(place),
        prompt=f"Scenario {job.scenario.id} may spend up to ${job.state.budget.max_cost_usd:,.2f}, "
        f"and the team's limit without asking is ${job.plan.confirm_above_usd:,.2f}. Start it?",
        approver_role="admin",
    )
    produced = await _decided(job, GateRequest(gate=gate, level_id=None))
    if produced.decision == "rejected":
        error = rejection(place, produced.output)
        raise JobEnd(error.code, error.message)


def rejection(place: Place, output: Value | None) -> Fault:
    said = output.data if output else {}
    by = f" by {said['by']}" if said.get("by") else ""
    why = f": {said['comment']}" if said.get("comment") else "."
    return Fault(code="rejected", message=f"Gate '{place.label}' was rejected{by}{why}")


async def _decided(job: Job, request: GateRequest) -> Produced:
    decided = await job.gates.ask(request)
    assert decided.decision != "withdrawn"
    output = {"by": decided.by or "", "comment": decided.comment or "", "text": decided.text or ""}
    return Produced(Value.of(output), decision=decided.decision)
