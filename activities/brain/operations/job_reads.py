"""The operations that list jobs, or show something of one."""

from collections.abc import Sequence

from cerebrum.activities.brain.operations import selection
from cerebrum.activities.brain.operations.base import (
    Data,
    OperationContext,
    OwnOperation,
    Stage,
    bounds,
    job_filters,
    listing,
    period_filter,
)
from cerebrum.errors import ErrorCode, InputError
from cerebrum.jobs.calls import calls_of
from cerebrum.payloads.job import UNFINISHED, JobResult
from cerebrum.payloads.job_row import JobRow
from cerebrum.spec.problems import quoted, suggest
from cerebrum.store.jobs.failed_levels import failed_levels
from cerebrum.util.text import clip, decode

_JOBS, _FILTERED_JOBS, _CALLS, _ROWS = 20, 100, 100, 1_000
_SHORT_CHARS, _FILE_CHARS = 2_000, 200_000
_ADVICE: dict[str, str] = {
    ErrorCode.BUDGET_EXCEEDED: "Raise the budget, and retry it: finished work is reused.",
    ErrorCode.CAP_EXCEEDED: "Retry it once the tenant's cap has been raised, or has reset.",
    ErrorCode.REJECTED: "A retry asks at that gate again.",
    ErrorCode.CANCELLED: "A retry goes on from where it stopped.",
}


async def _resolve_jobs(ctx: OperationContext, given: Data) -> Data:
    filters, words = await job_filters(ctx, given)
    period, when = period_filter(given)
    statuses = selection.statuses_of(given.get("status"))
    state = f" with the status {' or '.join(statuses)}" if statuses else ""
    count = given.get("count", _FILTERED_JOBS if given else _JOBS)
    started = f" that started{when}" if when else ""
    # Each request to the Brain is a job too. A plain list has them, as `cerebrum jobs` does.
    without_questions = bool(given) and not filters
    others = ", leaving out questions to the Brain" * without_questions
    return {
        "understood": f"List the latest jobs{words}{state}{started}, at most {count}{others}",
        "filters": filters | {"without_questions": without_questions},
        "statuses": statuses,
        "count": count,
        "with_this_job": not given,
        **period,
    }


async def _recent_jobs(ctx: OperationContext, arguments: Data) -> Data:
    jobs = await ctx.client.queries.jobs(
        tenant=ctx.tenant,
        top_level=True,
        statuses=arguments["statuses"] or None,
        limit=arguments["count"] + 2,
        **arguments["filters"],
        **bounds(arguments),
    )
    kept = (job for job in jobs if arguments["with_this_job"] or job.job_id != ctx.job.job_id)
    return listing([*map(_row, kept)], arguments["count"])


def _row(job: JobRow) -> Data:
    return {
        "job_id": job.job_id,
        "scenario": job.scenario.id,
        "status": job.status,
        "cost_usd": job.cost_usd,
        "started_at": job.started_at.isoformat(),
    }


def _one_job(what: str, *kept: str, likely: Sequence[str] = ()) -> Stage:
    async def resolve(ctx: OperationContext, given: Data) -> Data:
        job = await selection.select_job(ctx, given, likely)
        more = {name: given[name] for name in kept if name in given}
        only = "".join(f", only the {name} {quoted(value)}" for name, value in more.items())
        return {"understood": f"{what} job '{job.job_id}'{only}", "job_id": job.job_id, **more}

    return resolve


async def _resolve_status(ctx: OperationContext, given: Data) -> Data:
    job_id = given.get("job_id") or (await selection.select_job(ctx, given)).job_id
    return {"understood": f"Show the status of job '{job_id}'", "job_id": job_id}


async def _job_status(ctx: OperationContext, arguments: Data) -> Data:
    try:
        job = await selection.own_job(ctx, arguments["job_id"])
    except InputError as error:  # Version 0.1.0 gave an empty list, which programs expect.
        return listing([], 1) | {"note": error.message}
    result = await ctx.client.queries.result(job.job_id)
    ended_at = job.ended_at and job.ended_at.isoformat()
    more = {"error": result.error, "ended_at": ended_at, "waiting_for": _waiting_for(result)}
    return listing([_row(job) | more], 1)


def _waiting_for(result: JobResult) -> list[str]:
    return [*(f"the gate '{gate.gate_id}'" for gate in result.gates), *result.waiting_for]


async def _explain_failure(ctx: OperationContext, arguments: Data) -> Data:
    job = await selection.own_job(ctx, arguments["job_id"])
    result = await ctx.client.queries.result(job.job_id)
    levels = await failed_levels(ctx.services.database, job.job_id)
    if error := result.error:
        where = f" Its last level to fail was '{levels[-1].id}'." if levels else ""
        advice = _ADVICE.get(error.code, "Remove the cause, and retry it: finished work is reused.")
        if job.retried_by:
            advice = f"It has been retried as '{job.retried_by}'."
        summary = f"ended as {job.status} ({error.code}): {error.message}{where} {advice}"
    elif job.status in UNFINISHED:
        waits = " and ".join(_waiting_for(result))
        summary = f"has not failed. It is {f'waiting for {waits}' if waits else job.status}."
    else:
        summary = " ".join(["did not fail: it succeeded.", *(w.message for w in result.warnings)])
    return {
        "explanation": f"Job '{job.job_id}' {summary}",
        "job_id": job.job_id,
        "status": job.status,
        "error": result.error,
        "failed_levels": [{"id": level.id, "error": level.error} for level in levels],
    }


async def _job_result(ctx: OperationContext, arguments: Data) -> Data:
    result = await ctx.client.result(arguments["job_id"])
    return result.model_dump(include={"job_id", "status", "output", "error", "warnings", "outputs"})


async def _job_cost(ctx: OperationContext, arguments: Data) -> Data:
    result = await ctx.client.queries.result(arguments["job_id"])
    return result.model_dump(include={"job_id", "status", "cost_usd", "estimated_usd", "tokens"})


async def _job_calls(ctx: OperationContext, arguments: Data) -> Data:
    job_id = arguments["job_id"]
    calls = await calls_of(ctx.services.database, job_id, arguments.get("level"), limit=_CALLS + 1)
    rows = [
        call.model_dump(include={"level_id", "model", "tokens", "cost_usd", "failure"})
        | {"sent": clip(call.messages[-1].content or "", _SHORT_CHARS)}
        | {"reply": call.reply and clip(call.reply, _SHORT_CHARS)}
        for call in calls
    ]
    return {"job_id": job_id} | listing(rows, _CALLS)


async def _job_events(ctx: OperationContext, arguments: Data) -> Data:
    events = await ctx.client.queries.events(arguments["job_id"], limit=_ROWS + 1)
    rows = [event.model_dump(mode="json", exclude={"job_id"}) for event in events]
    return {"job_id": arguments["job_id"]} | listing(rows, _ROWS)


async def _job_files(ctx: OperationContext, arguments: Data) -> Data:
    job_id, workspaces = arguments["job_id"], ctx.services.workspaces
    workspace = await ctx.client.workspace(job_id)
    paths = (await workspaces.view(workspace, ["files"]))["files"] if workspace else []
    if (path := arguments.get("path")) is None:
        rows = [
            {"path": file.name, "in": "input"} for file in await ctx.client.files.of_job(job_id)
        ]
        rows += [{"path": each, "in": "workspace"} for each in paths]
        return {"job_id": job_id} | listing(rows, _ROWS)
    if workspace is None or (content := await workspaces.read(workspace, path)) is None:
        message = f"The job's workspace has no file {quoted(path)}. {suggest(path, paths)}"
        raise InputError(ErrorCode.NOT_FOUND, message)
    if b"\0" in content:
        raise InputError(ErrorCode.NOT_TEXT, f"{quoted(path)} is not text. Use `cerebrum export`.")
    return {"job_id": job_id, "path": path} | _clipped("text", decode(content))


async def _job_changes(ctx: OperationContext, arguments: Data) -> Data:
    workspace = await ctx.client.workspace(arguments["job_id"])
    patches = await ctx.services.workspaces.patches(workspace) if workspace else []
    return {
        "job_id": arguments["job_id"],
        "branch": workspace and workspace.branch,
        "files": [patch.path for patch in patches],
    } | _clipped("diff", "".join(patch.text for patch in patches))


def _clipped(name: str, text: str) -> Data:
    return {name: text[:_FILE_CHARS], "truncated": len(text) > _FILE_CHARS}


OPERATIONS = {
    "recent_jobs": OwnOperation(_resolve_jobs, _recent_jobs),
    "job_status": OwnOperation(_resolve_status, _job_status),
    "explain_failure": OwnOperation(
        _one_job("Explain what went wrong in", likely=selection.UNSUCCESSFUL[:2]), _explain_failure
    ),
    "job_result": OwnOperation(_one_job("Show the result of"), _job_result),
    "job_cost": OwnOperation(_one_job("Show the cost of"), _job_cost),
    "job_calls": OwnOperation(_one_job("List the model calls of", "level"), _job_calls),
    "job_events": OwnOperation(_one_job("List the events of"), _job_events),
    "job_files": OwnOperation(_one_job("Show the files of", "path"), _job_files),
    "job_changes": OwnOperation(_one_job("Show the changes of"), _job_changes),
}
