"""The `wait` level, which waits for a time or for an event."""

from datetime import UTC, timedelta

from temporalio import workflow

from cerebrum.payloads.activities import steps
from cerebrum.payloads.scope import Scope
from cerebrum.payloads.state.waits import OpenWait
from cerebrum.payloads.value import PREVIEW_CHARS, Value
from cerebrum.spec.scenario import WaitLevel
from cerebrum.spec.waits import READERS
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.errors import ContinueAsNew
from cerebrum.workflows.levels import prompts
from cerebrum.workflows.levels.results import AttemptOutput
from cerebrum.workflows.simulation import with_placeholders


async def run_wait_level(job: Job, level: WaitLevel, ctx: LevelContext) -> AttemptOutput:
    wait, job.state.wait = job.state.wait, None
    resumed = wait is not None
    if wait is None:
        request = steps.WaitRequest(
            job=job.ref,
            scope=prompts.prompt_for(job, ctx)[1],
            inputs=level.model_dump(include=set(READERS), exclude_none=True),
            step=ctx.path.rpartition(".")[0],  # without the attempt
            may_reuse=job.ref.is_retry and ctx.counters.attempts == 1,
        )
        prepared = await job.run(steps.PREPARE_WAIT, request, ctx, "prepare to wait")
        wait = _open(job, level, ctx, request.step, prepared)
        if job.ref.trial:
            return _skip(job, ctx, wait)
        ctx.counters.reused_wait = prepared.earlier is not None
        if prepared.earlier:
            job.waits.record_reused(wait, prepared.earlier)
            return AttemptOutput(prepared.earlier.output)
    if ctx.slot:
        ctx.slot.pause()
    try:
        result = await job.waits.wait(wait, resumed=resumed, may_continue=not ctx.nested)
    except ContinueAsNew:
        job.state.wait = wait
        raise
    if ctx.slot:
        await ctx.slot.resume()
    output = result.output
    if not output.ref and output.size > max(ctx.inline_bytes, PREVIEW_CHARS):
        store = steps.ValuesRequest(job=job.ref, scope=Scope(item=output), values="{{ item }}")
        output = await job.run(steps.SET_VALUES, store, ctx, "store the event's data")
    return AttemptOutput(output)


def _skip(job: Job, ctx: LevelContext, wait: OpenWait) -> AttemptOutput:
    """End the wait at once, as an experiment does."""
    output = {"data": None, "timed_out": wait.times_out and not wait.event}
    how = "as if its event had come" if wait.event else "as if its time had passed"
    job.note_simulated(ctx.level_id, f"The wait '{ctx.level_id}' ended at once, {how}.")
    job.simulated[ctx.path] = ctx.level_id
    if wait.event:
        output = with_placeholders(output, job.planned, ctx.level_id)
    return AttemptOutput(Value.of(output))


def _open(
    job: Job, level: WaitLevel, ctx: LevelContext, step: str, prepared: steps.PreparedWait
) -> OpenWait:
    now = workflow.now()
    deadline = prepared.until and max(prepared.until, now).astimezone(UTC)
    if prepared.seconds is not None:
        deadline = now + timedelta(seconds=prepared.seconds)
    timeout = now + timedelta(seconds=level.timeout_s) if level.timeout_s else None
    times_out = timeout is not None and (deadline is None or timeout < deadline)
    return OpenWait(
        wait_id=job.state.name_prefix + job.unique_name(ctx.label),
        level_id=level.id,
        item=ctx.item_index,
        step=step,
        event=prepared.event,
        seconds=prepared.seconds,
        until=prepared.until,
        deadline=timeout if times_out else deadline,
        times_out=times_out,
    )
