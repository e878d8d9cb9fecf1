"""Asking a person: at a `human_approval` level, for a tool, and to confirm a step of the job."""

from __future__ import annotations

import hashlib
from typing import Any

from cerebrum.payloads import events, retry_steps, steps
from cerebrum.payloads.job import Fault, Gate
from cerebrum.payloads.links import GateRequest
from cerebrum.payloads.plan import Wording
from cerebrum.payloads.scope import Scope
from cerebrum.payloads.value import Value, encode
from cerebrum.spec.scenario import GateLevel, Level
from cerebrum.workflows import prompts
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.endings import JobEnd
from cerebrum.workflows.produced import Produced

_QUESTION = Wording(template="{{ item.question }}", reads=[])
_TOOL_CALL = Wording(template="Allow this call of {{ prompt }}?\n\n{{ item }}", reads=[])


async def ask_person(job: Job, level: GateLevel, place: Place) -> Produced:
    wording, scope = prompts.wording(job, place)
    gate = await _gate(
        job, place, wording, scope, approver_role=level.approver_role, options=level.options
    )
    return await decided(
        job,
        place,
        GateRequest(
            gate=gate, level_id=level.id, timeout_s=level.timeout_s, on_timeout=level.on_timeout
        ),
    )


async def ask_user(job: Job, level: Level, place: Place, arguments: Value) -> Produced:
    gate = await _gate(job, place, _QUESTION, Scope(item=arguments), kind="question")
    job.emit(place, events.AskUser(gate_id=gate.gate_id, question=gate.prompt))
    return await decided(job, place, GateRequest(gate=gate, level_id=level.id))


async def approve_tool(job: Job, level: Level, place: Place, use: steps.ToolUse) -> Produced:
    scope = Scope(prompt=Value.of(use.name), item=use.arguments)
    role = level.metadata.get("approver_role")
    gate = await _gate(job, place, _TOOL_CALL, scope, kind="tool", approver_role=role)
    return await decided(job, place, GateRequest(gate=gate, level_id=level.id))


async def confirm_budget(job: Job) -> None:
    question = (
        f"Scenario {job.scenario.id} may spend up to ${job.state.budget.max_cost_usd:,.2f}, "
        f"and the team's limit without asking is ${job.plan.confirm_above_usd:,.2f}. Start it?"
    )
    await confirm(job, "confirm_budget", question)


async def confirm(job: Job, name: str, question: str) -> None:
    """Return if an admin says yes. A no ends the job."""
    gate_id = job.state.name_prefix + job.unique_name(name)
    gate = Gate(gate_id=gate_id, kind="confirmation", prompt=question, approver_role="admin")
    produced = await decided(job, None, GateRequest(gate=gate, level_id=None))
    if produced.decision == "rejected":
        error = rejection(name, produced.output)
        raise JobEnd(error.code, error.message)


def rejection(label: str, output: Value | None) -> Fault:
    said = output.data if output else {}
    by = f" by {said['by']}" if said.get("by") else ""
    why = f": {said['comment']}" if said.get("comment") else "."
    return Fault(code="rejected", message=f"Gate '{label}' was rejected{by}{why}")


async def _gate(job: Job, place: Place, wording: Wording, scope: Scope, **fields: Any) -> Gate:
    request = steps.RenderRequest(job=job.ref, wording=wording, scope=scope)
    question = (await job.run(steps.RENDER, request, place, "ask a person")).prompt
    return Gate(
        gate_id=job.state.name_prefix + job.unique_name(place.label),
        prompt=question.data + ("…" if question.ref else ""),
        prompt_ref=question.ref,
        **fields,
    )


async def decided(job: Job, place: Place | None, request: GateRequest) -> Produced:
    """Open the gate and wait. With a `place`, its slot in a fan-out is free meanwhile.

    A retry takes the earlier job's decision instead, if that was about the same work.
    """
    said = None
    if place and job.plan.format >= 2:
        request.step = f"{place.path} {_work_so_far(job, place)}"
        said = await _earlier_decision(job, place, request) if job.ref.is_retry else None
    if said is None:
        slot = place.slot if place else None
        if slot:
            slot.pause()
        said = await job.gates.ask(request)
        if slot:
            await slot.resume()
    assert said.decision != "withdrawn"
    output = {"by": said.by or "", "comment": said.comment or "", "text": said.text or ""}
    return Produced(Value.of(output), decision=said.decision)


def _work_so_far(job: Job, place: Place) -> str:
    """A hash of what a decision here is about, even if the question does not show it."""
    state, workspace = job.state, place.files.workspace
    records = sorted((r.id, r.visits, r.attempts) for r in state.progress.records.values())
    values = (state.prompt, state.inputs, place.item, place.subject)
    shown = [value and (value.ref or value.data) for value in values]
    return hashlib.sha256(encode([records, shown, workspace and workspace.commit])).hexdigest()[:16]


async def _earlier_decision(
    job: Job, place: Place, request: GateRequest
) -> events.ApprovalDecided | None:
    asked = retry_steps.DecisionRequest(
        job=job.ref, path=place.path, step=request.step or "", gate=request.gate
    )
    found = await job.run(retry_steps.FIND_DECISION, asked, place, "was it decided?")
    if found.decided:
        job.gates.repeat(request, found.decided)
    return found.decided
