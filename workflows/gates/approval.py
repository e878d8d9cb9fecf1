"""Asking a person: at a `human_approval` level, for a tool, or to confirm what the job does."""

import hashlib
from typing import Any

from cerebrum.payloads import events
from cerebrum.payloads.activities import core, job_retry
from cerebrum.payloads.events import ApprovalDecided
from cerebrum.payloads.job import Gate
from cerebrum.payloads.plan import PromptSpec
from cerebrum.payloads.scope import Scope
from cerebrum.payloads.signals import GateRequest
from cerebrum.payloads.state.levels import rejection
from cerebrum.payloads.value import Value, encode
from cerebrum.spec.scenario import GateLevel, Level
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.errors import FatalJobError
from cerebrum.workflows.levels import prompts

_QUESTION = PromptSpec(template="{{ item.question }}", reads=[])
_TOOL_CALL = PromptSpec(template="Allow this call of {{ prompt }}?\n\n{{ item }}", reads=[])


async def ask_approval(job: Job, level: GateLevel, ctx: LevelContext) -> ApprovalDecided:
    wording, scope = prompts.prompt_for(job, ctx)
    role = level.approver_role
    gate = await _render_gate(job, ctx, wording, scope, approver_role=role, options=level.options)
    return await _decide(job, ctx, gate, timeout_s=level.timeout_s, on_timeout=level.on_timeout)


async def ask_user(job: Job, ctx: LevelContext, arguments: Value) -> ApprovalDecided:
    gate = await _render_gate(job, ctx, _QUESTION, Scope(item=arguments), kind="question")
    job.emit(ctx, events.AskUser(gate_id=gate.gate_id, question=gate.prompt))
    return await _decide(job, ctx, gate)


async def approve_tool(
    job: Job, level: Level, ctx: LevelContext, use: core.ToolUse
) -> ApprovalDecided:
    scope = Scope(prompt=Value.of(use.name), item=use.arguments)
    role = level.metadata.get("approver_role")
    gate = await _render_gate(job, ctx, _TOOL_CALL, scope, kind="tool", approver_role=role)
    return await _decide(job, ctx, gate)


async def ask_confirmation(
    job: Job, ctx: LevelContext | None, name: str, question: str, role: str | None = "admin"
) -> ApprovalDecided:
    gate_id = job.state.name_prefix + job.unique_name(name)
    gate = Gate(gate_id=gate_id, kind="confirmation", prompt=question, approver_role=role)
    return await _decide(job, ctx, gate)


async def confirm(job: Job, name: str, question: str) -> None:
    """Ask an admin, and end the job if they reject."""
    decided = await ask_confirmation(job, None, name, question)
    if decided.decision == "rejected":
        raise FatalJobError.of(rejection(name, decided.by, decided.comment))


async def confirm_budget(job: Job) -> None:
    """Ask an admin before starting, if the job may spend more than the team's limit."""
    budget_usd, limit_usd = job.state.budget.max_cost_usd, job.plan.confirm_above_usd
    if job.plan.needs_confirmation(job.state.budget):
        question = (
            f"Scenario {job.scenario.id} may spend up to ${budget_usd:,.2f}, "
            f"and the team's limit without asking is ${limit_usd:,.2f}. Start it?"
        )
        await confirm(job, "confirm_budget", question)


async def _render_gate(
    job: Job, ctx: LevelContext, wording: PromptSpec, scope: Scope, **fields: Any
) -> Gate:
    request = core.RenderRequest(job=job.ref, wording=wording, scope=scope)
    question = (await job.run(core.RENDER, request, ctx, "ask a person")).prompt
    gate_id = job.state.name_prefix + job.unique_name(ctx.label)
    prompt = question.data + ("…" if question.ref else "")
    return Gate(gate_id=gate_id, prompt=prompt, prompt_ref=question.ref, **fields)


async def _decide(job: Job, ctx: LevelContext | None, gate: Gate, **fields: Any) -> ApprovalDecided:
    """Open the gate and wait for its decision, releasing the level's fan-out slot meanwhile.

    A retry reuses the earlier job's decision instead, if that was about the same work.
    """
    request = GateRequest(gate=gate, level_id=ctx.level_id if ctx else None, **fields)
    if ctx and job.plan.format >= 2:
        request.step = step = f"{ctx.path} {_work_digest(job, ctx)}"
        if job.ref.is_retry:
            lookup = job_retry.DecisionQuery(job=job.ref, path=ctx.path, step=step, gate=gate)
            earlier = await job.run(job_retry.FIND_DECISION, lookup, ctx, "was it decided?")
            if earlier.decided:
                job.gates.record_reused(request, earlier.decided)
                return earlier.decided
    if slot := ctx.slot if ctx else None:
        slot.pause()
    decided = await job.gates.ask(request)
    if slot:
        await slot.resume()
    assert decided.decision != "withdrawn"
    return decided


def _work_digest(job: Job, ctx: LevelContext) -> str:
    """Hash what a decision here is about, even what the question does not show."""
    state, workspace = job.state, ctx.files.workspace
    records = sorted((r.id, r.visits, r.attempts) for r in state.progress.records.values())
    values = (state.prompt, state.inputs, ctx.item, ctx.subject)
    data = [value and (value.ref or value.data) for value in values]
    return hashlib.sha256(encode([records, data, workspace and workspace.commit])).hexdigest()[:16]
