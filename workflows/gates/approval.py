"""Asking a person: at a `human_approval` level, for a tool, or to confirm what the job does."""

import hashlib
from typing import Any

from cerebrum.payloads import events
from cerebrum.payloads.activities import core, job_retry
from cerebrum.payloads.activities.gates import PREPARE_GATE, PreparedGate, PrepareGateRequest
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
from cerebrum.workflows.gates import gate_context
from cerebrum.workflows.levels import prompts
from cerebrum.workflows.levels.results import AttemptOutput
from cerebrum.workflows.simulation import stand_in_decision

_QUESTION = PromptSpec(template="{{ item.question }}", reads=[])
_TOOL_CALL = PromptSpec(template="Allow this call of {{ prompt }}?\n\n{{ item }}", reads=[])


async def ask_approval(job: Job, level: GateLevel, ctx: LevelContext) -> AttemptOutput:
    wording, scope = prompts.prompt_for(job, ctx)
    fields = {"approver_role": level.approver_role, "options": level.options, "form": level.form}
    request = await _render_gate(job, ctx, wording, scope, level.defaults, **fields)
    request.timeout_s, request.on_timeout = level.timeout_s, level.on_timeout
    decided = await _decide(job, ctx, request)
    output = None if level.form is None else await _form_output(job, ctx, decided)
    return AttemptOutput(output, decided=decided)


async def _form_output(job: Job, ctx: LevelContext, decided: ApprovalDecided) -> Value | None:
    """Return the output of a gate with a form. After a rejection its `values` are empty."""
    said = {name: getattr(decided, name) or "" for name in ("by", "comment", "text")}
    if decided.values_ref is None:
        return Value.of(said | {"values": decided.values or {}})
    request = core.LookUpRequest(
        job=job.ref,
        scope=Scope(inputs=Value.of(said), item=Value(ref=decided.values_ref)),
        paths={name: f"inputs.{name}" for name in said} | {"values": "item"},
    )
    return (await job.run(core.LOOK_UP, request, ctx, "read the form's values")).value


async def ask_user(job: Job, ctx: LevelContext, arguments: Value) -> ApprovalDecided:
    request = await _render_gate(job, ctx, _QUESTION, Scope(item=arguments), kind="question")
    job.emit(ctx, events.AskUser(gate_id=request.gate.gate_id, question=request.gate.prompt))
    return await _decide(job, ctx, request)


async def approve_tool(
    job: Job, level: Level, ctx: LevelContext, use: core.ToolUse, wording: PromptSpec = _TOOL_CALL
) -> ApprovalDecided:
    scope = Scope(prompt=Value.of(use.name), item=use.arguments)
    role = level.metadata.get("approver_role")
    request = await _render_gate(job, ctx, wording, scope, kind="tool", approver_role=role)
    return await _decide(job, ctx, request)


async def ask_confirmation(
    job: Job, ctx: LevelContext | None, name: str, question: str, role: str | None = "admin"
) -> ApprovalDecided:
    gate_id = job.state.name_prefix + job.unique_name(name)
    gate = Gate(gate_id=gate_id, kind="confirmation", prompt=question, approver_role=role)
    return await _decide(job, ctx, _request(job, ctx, gate))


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
    job: Job,
    ctx: LevelContext,
    wording: PromptSpec,
    scope: Scope,
    defaults: dict[str, Any] | str = "",
    **fields: Any,
) -> GateRequest:
    if fields.get("form") is None and job.state.input_files is None:
        rendering = core.RenderRequest(job=job.ref, wording=wording, scope=scope)
        rendered = await job.run(core.RENDER, rendering, ctx, "ask a person")
        prepared = PreparedGate(prompt=rendered.prompt)
    else:
        preparing = PrepareGateRequest(
            job=job.ref,
            wording=wording,
            scope=scope,
            form=fields.get("form"),
            defaults=defaults or {},
            refused=ctx.refused_form,
            file_search=gate_context.file_search(job, ctx),
        )
        prepared = await job.run(PREPARE_GATE, preparing, ctx, "ask a person")
    question = prepared.prompt
    gate = Gate(
        gate_id=job.state.name_prefix + job.unique_name(ctx.label),
        prompt=question.data + ("…" if question.ref else ""),
        prompt_ref=question.ref,
        values=prepared.values,
        values_ref=prepared.values_ref,
        **fields,
    )
    return _request(job, ctx, gate, files=prepared.files, more_files=prepared.more_files)


def _request(job: Job, ctx: LevelContext | None, gate: Gate, **evidence: Any) -> GateRequest:
    context = gate_context.build(job, ctx, gate).model_copy(update=evidence)
    if ctx is None:
        return GateRequest(gate=gate, level_id=None, context=context)
    return GateRequest(
        gate=gate, level_id=ctx.level_id, context=context, inline_bytes=ctx.inline_bytes
    )


async def _decide(job: Job, ctx: LevelContext | None, request: GateRequest) -> ApprovalDecided:
    """Open the gate and wait for its decision, releasing the level's fan-out slot meanwhile.

    A retry reuses the earlier job's decision instead, if that was about the same work.
    """
    gate = request.gate
    if job.ref.trial or (ctx and ctx.scored):
        decided, note = stand_in_decision(gate, request.level_id)
        job.gates.record_reused(request, decided)
        job.note_simulated(request.level_id, note)
        return decided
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
