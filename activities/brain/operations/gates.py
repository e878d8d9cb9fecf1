"""The operations that list and decide gates."""

from functools import partial

from cerebrum.activities.brain.operations.base import (
    Data,
    OperationContext,
    OwnOperation,
    UnclearArgument,
    bounds,
    eventually,
    job_filters,
    listing,
    period_filter,
)
from cerebrum.activities.brain.operations.selection import other_job, own_job
from cerebrum.errors import ErrorCode, InputError
from cerebrum.jobs.decisions import send_decision
from cerebrum.jobs.planning import validate_input
from cerebrum.payloads.job import Choice, GateDecision
from cerebrum.policy import decisions
from cerebrum.spec.brain import BRAIN
from cerebrum.spec.problems import quoted
from cerebrum.store.jobs.gates import GateFilter, GateQueries
from cerebrum.store.jobs.queries import Approval
from cerebrum.util.text import clip

_GATES = 100
_PROMPT_CHARS, _QUESTION_CHARS = 300, 4_000


async def _open_gates(ctx: OperationContext, job_id: str | None, filters: Data) -> list[Approval]:
    """Return the tenant's open gates, oldest first, except those of the job that asks."""
    where = GateFilter(tenant=ctx.tenant, job_id=job_id)
    gates = await GateQueries(ctx.services.database).open_gates(where)
    if filters:
        jobs = await ctx.client.queries.jobs(
            tenant=ctx.tenant, status="waiting", top_level=True, limit=2**31 - 1, **filters
        )
        matching = {job.job_id for job in jobs}
        gates = [gate for gate in gates if gate.job_id in matching]
    return sorted((g for g in gates if g.job_id != ctx.job.job_id), key=lambda g: g.opened_at)


async def _resolve_list(ctx: OperationContext, given: Data) -> Data:
    filters, words = await job_filters(ctx, given)
    period, when = period_filter(given)
    if job_id := given.get("job_id"):
        words = f" of job '{(await own_job(ctx, job_id)).job_id}'{words}"
    if role := given.get("role"):
        words += f" that need the role {quoted(role)}"
    count, opened = given.get("count", _GATES), f", opened{when}" if when else ""
    return {
        "understood": f"List the open gates{words}{opened}, at most {count}",
        "job_id": job_id,
        "role": role,
        "filters": filters,
        "count": count,
        **period,
    }


async def _list(ctx: OperationContext, arguments: Data) -> Data:
    period = bounds(arguments)
    rows: list[Data] = [
        {"job_id": gate.job_id, "gate_id": gate.gate_id, "prompt": gate.prompt[:_PROMPT_CHARS]}
        | {"approver_role": gate.approver_role, "opened_at": gate.opened_at.isoformat()}
        for gate in await _open_gates(ctx, arguments["job_id"], arguments["filters"])
        if arguments["role"] in (None, gate.approver_role)
        and gate.opened_at >= period.get("since", gate.opened_at)
        and ("until" not in period or gate.opened_at < period["until"])
    ]
    await ctx.record_copied(row["job_id"] for row in rows[: arguments["count"]])
    return listing(rows, arguments["count"])


async def _select_gate(ctx: OperationContext, given: Data) -> Approval:
    job_id, gate_id = given.get("job_id"), given.get("gate_id")
    filters, words = await job_filters(ctx, {} if job_id else given)
    if job_id:
        job = await other_job(ctx, job_id)
        words = f" in job '{job_id}', whose status is {job.status}"
    elif filters.get("scenario") != BRAIN:
        filters["without_questions"] = True  # Another request's confirmation must be named.
    gates = await _open_gates(ctx, job_id, filters)
    gates = [gate for gate in gates if gate_id in (None, gate.gate_id)]
    if not gates:
        named = f" {quoted(gate_id)}" if gate_id else ""
        raise InputError(ErrorCode.NO_OPEN_GATE, f"There is no open gate{named}{words}.")
    if given.get("latest"):
        gates = [gate for gate in gates if gate.job_id == gates[-1].job_id]
    if len(jobs := list(dict.fromkeys(gate.job_id for gate in gates))) > 1:
        raise UnclearArgument("job_id", "Which job's gate? These wait:", jobs)
    if len(gates) > 1:
        question = f"Which gate of job '{jobs[0]}'? These are open:"
        raise UnclearArgument("gate_id", question, [gate.gate_id for gate in gates])
    return await ctx.client.with_full_prompt(gates[0])


async def _resolve_decision(choice: Choice, ctx: OperationContext, given: Data) -> Data:
    gate = await _select_gate(ctx, given)
    said: Data = {name: given[name] for name in ("comment", "text", "values") if name in given}
    arguments: Data = {"job_id": gate.job_id, "gate_id": gate.gate_id, **said}
    try:
        decisions.decide(_decision(choice, ctx, arguments), {gate.gate_id: gate})
    except InputError as error:
        if error.code == ErrorCode.NOT_AN_OPTION:
            raise UnclearArgument("text", error.message) from None
        raise
    return {
        "understood": f"{choice.title()} the gate '{gate.gate_id}' of job '{gate.job_id}'",
        # Whoever confirms must be able to decide the gate too.
        "approver_role": gate.approver_role,
        **arguments,
        "gate_asks": clip(gate.prompt, _QUESTION_CHARS),
        "gate_proposes": gate.values or None,
    }


def _decision(choice: Choice, ctx: OperationContext, arguments: Data) -> GateDecision:
    fields = {name: arguments.get(name) for name in ("gate_id", "comment", "text", "values")}
    own = {"decision": choice, "by": ctx.name, "roles": ctx.roles}
    return validate_input(GateDecision, fields | own)


async def _decide(choice: Choice, ctx: OperationContext, arguments: Data) -> Data:
    job_id, gate_id = arguments["job_id"], arguments["gate_id"]
    receipt = await send_decision(ctx.client, job_id, _decision(choice, ctx, arguments))

    async def state() -> Data:
        gate = await GateQueries(ctx.services.database).outcome(job_id, gate_id)
        return {"gate_status": gate and gate.status, "decided_by": gate and gate.decided_by}

    async def is_closed() -> bool:
        return bool((await state())["gate_status"] != "open")

    refusal = receipt.refusal
    if refusal is None or refusal.code in (ErrorCode.GATE_NOT_OPEN, ErrorCode.NO_OPEN_GATE):
        await eventually(is_closed)
    now = await state()
    is_own = now == {"gate_status": decisions.DECIDED[choice], "decided_by": ctx.name}
    if refusal and not (ctx.is_repeat and is_own):
        raise InputError(refusal.code, refusal.message)
    return {"job_id": job_id, "gate_id": gate_id, **now}


OPERATIONS = {"open_approvals": OwnOperation(_resolve_list, _list)} | {
    f"{choice}_gate": OwnOperation(partial(_resolve_decision, choice), partial(_decide, choice))
    for choice in decisions.DECIDED
}
