"""The operations that start, stop and signal jobs.

A new job's id is chosen before the confirmation, so that a repeat finds the job and starts none.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable

from cerebrum.activities.brain.operations.base import (
    ADMIN,
    Data,
    OperationContext,
    OwnOperation,
    check_scenario,
    eventually,
)
from cerebrum.activities.brain.operations.selection import (
    UNSUCCESSFUL,
    describe,
    own_job,
    select_job,
)
from cerebrum.errors import ErrorCode, InputError
from cerebrum.jobs.client import new_job_id
from cerebrum.jobs.fork import ForkOptions, start_fork, stored_input
from cerebrum.jobs.loader import load_bundle
from cerebrum.jobs.planning import resolve_inputs, validate_input
from cerebrum.jobs.retry import RetryOptions, find_retried, requested_limits, start_retry
from cerebrum.jobs.send_event import send_event
from cerebrum.jobs.tenants import bundle_for_tenant
from cerebrum.payloads.job import UNFINISHED, BudgetLimits, Fork, JobInput, Project
from cerebrum.payloads.job_row import JobRow
from cerebrum.payloads.sent_event import SentEvent
from cerebrum.spec.brain import BRAIN
from cerebrum.spec.problems import quoted
from cerebrum.store.jobs.lineage import load_source_job
from cerebrum.store.jobs.waits import has_received

_CANCEL_WAIT_S = 60
_PASSED_ON = {"compute", "project", "files", "labels"}


async def _unfinished_job(ctx: OperationContext, given: Data) -> JobRow:
    job = await select_job(ctx, given, UNFINISHED)
    _check_unfinished(job)
    return job


def _check_unfinished(job: JobRow) -> None:
    if job.status not in UNFINISHED:
        message = f"Job '{job.job_id}' has already ended, with the status {job.status}."
        raise InputError(ErrorCode.JOB_ENDED, message)


async def _resolve_cancel(ctx: OperationContext, given: Data) -> Data:
    job = await _unfinished_job(ctx, given)
    return {"understood": f"Cancel job {describe(job)}", "job_id": job.job_id}


async def _cancel(ctx: OperationContext, arguments: Data) -> Data:
    job = await own_job(ctx, arguments["job_id"])
    if not (ctx.is_repeat and job.status == "cancelled"):
        _check_unfinished(job)
        await ctx.client.cancel(job.job_id, _CANCEL_WAIT_S)
    return {"job_id": job.job_id, "status": await ctx.client.queries.status(job.job_id)}


async def _resolve_event(ctx: OperationContext, given: Data) -> Data:
    job = await _unfinished_job(ctx, given)
    fields = {"name": given["name"], "data": given.get("data"), "id": secrets.token_hex(8)}
    event = validate_input(SentEvent, fields)
    understood = f"Send the event {quoted(event.name)} to job {describe(job)}"
    return {"understood": understood, "job_id": job.job_id, "event": event.model_dump()}


async def _send_event(ctx: OperationContext, arguments: Data) -> Data:
    job_id, event = arguments["job_id"], SentEvent(**arguments["event"])
    await send_event(ctx.client, job_id, event)
    database, delivery = ctx.services.database, event.id or ""
    received = await eventually(lambda: has_received(database, job_id, event.name, delivery))
    return {"job_id": job_id, "name": event.name, "received": received}


async def _resolve_retry(ctx: OperationContext, given: Data) -> Data:
    job = await select_job(ctx, given, UNSUCCESSFUL)
    source = await find_retried(ctx.client, job.job_id)
    later = "" if source.job.job_id == job.job_id else f", from its retry '{source.job.job_id}'"
    return {
        "understood": f"Retry job {describe(job)}{later}{_limit_words(given)}",
        "job_id": job.job_id,
        "new_job_id": new_job_id(job.scenario.id),
        "max_cost_usd": given.get("max_cost_usd"),
        # The retried request, whoever wrote it, will act as an operator.
        "approver_role": ADMIN if ctx.asker.is_operator and job.scenario.id == BRAIN else None,
    }


async def _retry(ctx: OperationContext, arguments: Data) -> Data:
    def admit(job_input: JobInput) -> None:
        if job_input.tenant != ctx.tenant:
            raise InputError(ErrorCode.WRONG_TENANT, "The job's input names another tenant.")
        ctx.check_project(job_input.project)

    budget = validate_input(BudgetLimits, {"max_cost_usd": arguments["max_cost_usd"]})
    options = RetryOptions(ctx.scenarios_dir, None, budget, admit, ctx.name, ctx.asker)
    return await _start(
        ctx, arguments, lambda name: start_retry(ctx.client, name, arguments["job_id"], options)
    )


async def _resolve_fork(ctx: OperationContext, given: Data) -> Data:
    job = await select_job(ctx, given)
    return {
        "understood": f"Run job {describe(job)} again from the level {quoted(given['level'])}",
        "job_id": job.job_id,
        "level": given["level"],
        "new_job_id": new_job_id(job.scenario.id),
    }


async def _fork(ctx: OperationContext, arguments: Data) -> Data:
    fork = Fork(job_id=arguments["job_id"], level=arguments["level"])
    if (stored := await ctx.client.queries.input(fork.job_id)) is None:
        message = "The job has not begun, so there is nothing to reuse."
        raise InputError(ErrorCode.FORK_REFUSED, message)
    ctx.check_project(Project(**stored.get("project") or {}))
    options = ForkOptions(fork, ctx.scenarios_dir, None, requested_limits(stored), ctx.name)
    return await _start(ctx, arguments, lambda name: start_fork(ctx.client, name, options))


async def new_input(ctx: OperationContext, given: Data) -> Data:
    """Check a job that is to run the argument `scenario`, and return its input."""
    await check_scenario(ctx, given["scenario"])
    bundle = await asyncio.to_thread(load_bundle, given["scenario"], ctx.scenarios_dir)
    bundle = await bundle_for_tenant(ctx.services.database, bundle, ctx.tenant)
    fields = {
        "prompt": given.get("prompt", ""),
        "inputs": given.get("inputs"),
        "tenant": ctx.tenant,
        "budget": {"max_cost_usd": given.get("max_cost_usd")},
    }
    job_input, scenario = validate_input(JobInput, fields), bundle.scenarios[bundle.root].scenario
    await asyncio.to_thread(resolve_inputs, scenario.inputs, job_input.inputs)
    return job_input.model_dump(exclude_defaults=True)


async def _resolve_run(ctx: OperationContext, given: Data) -> Data:
    # The options of `ask`, such as --repo, --file and --max-cost, are meant for the new job.
    source = await load_source_job(ctx.services.database, ctx.job.job_id)
    own = await stored_input(ctx.client, source, requested_limits(source.input or {}))
    options = own.model_dump(include=_PASSED_ON, exclude_defaults=True)
    if (limit := own.budget.max_cost_usd) is not None:
        given = given | {"max_cost_usd": min(limit, given.get("max_cost_usd", limit))}
    return {
        "understood": f"Start a job of the scenario '{given['scenario']}'{_limit_words(given)}",
        "scenario": given["scenario"],
        "input": await new_input(ctx, given) | options,
        "new_job_id": new_job_id(given["scenario"]),
    }


async def _run(ctx: OperationContext, arguments: Data) -> Data:
    scenario, job_input = arguments["scenario"], JobInput(**arguments["input"])
    return await _start(
        ctx,
        arguments,
        lambda name: ctx.client.start(name, scenario, job_input, started_by=ctx.name),
    )


async def _start(
    ctx: OperationContext, arguments: Data, start: Callable[[str], Awaitable[str]]
) -> Data:
    job_id = arguments["new_job_id"]
    try:
        if await ctx.client.queries.status(job_id) is None:
            async with ctx.counted_start(job_id):
                await start(job_id)
    except InputError as error:
        if error.code != ErrorCode.JOB_ID_TAKEN:
            raise
    return await started_job(ctx, job_id)


async def started_job(ctx: OperationContext, job_id: str) -> Data:
    """Wait until a worker has accepted or refused a new job, and return its status."""
    queries = ctx.client.queries

    async def is_opened() -> bool:
        has_ended = await queries.status(job_id) not in (None, *UNFINISHED)
        return has_ended or await queries.input(job_id) is not None

    if not await eventually(is_opened):
        return {"job_id": job_id, "started": False, "status": None, "retry_of": None}
    job, started = await own_job(ctx, job_id), await queries.input(job_id) is not None
    if not started and (error := (await queries.result(job_id)).error):
        raise InputError(error.code, f"The new job '{job_id}' was refused. {error.message}")
    return {"job_id": job_id, "started": started, "status": job.status, "retry_of": job.retry_of}


def _limit_words(given: Data) -> str:
    return f", spending at most ${given['max_cost_usd']:g}" if "max_cost_usd" in given else ""


OPERATIONS = {
    "cancel_job": OwnOperation(_resolve_cancel, _cancel),
    "send_event": OwnOperation(_resolve_event, _send_event),
    "retry_job": OwnOperation(_resolve_retry, _retry),
    "fork_job": OwnOperation(_resolve_fork, _fork),
    "run_scenario": OwnOperation(_resolve_run, _run),
}
