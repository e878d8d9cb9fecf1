"""The `tool` level, and tool calls in general, which wait for a service that is down."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from temporalio import workflow

from cerebrum.errors import ErrorCode
from cerebrum.payloads import ask_user_tool, events
from cerebrum.payloads.activities import core, effects
from cerebrum.payloads.value import Author, Value
from cerebrum.spec.names import ASK_USER, BUILT_IN_TOOLS
from cerebrum.spec.scenario import Level, ToolLevel
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.gates.approval import ask_user
from cerebrum.workflows.levels import prompts
from cerebrum.workflows.levels.results import AttemptOutput
from cerebrum.workflows.outages import OutageWaiter
from cerebrum.workflows.simulation import with_placeholders
from cerebrum.workflows.workspace import run_in_workspace

# Short, because a model that gets the error can often continue without the tool.
_TOOL_LOOP_PATIENCE_S = 60.0
_MAX_RETRY_PAUSE_S = 8


async def run_tool_level(job: Job, level: ToolLevel, ctx: LevelContext) -> AttemptOutput:
    await pause_before_retry(job, ctx)
    scope = prompts.prompt_for(job, ctx)[1]
    schema = ask_user_tool.SCHEMA if level.tool == ASK_USER else None
    args = level.args | {"parse": level.parse} if level.parse else level.args
    render = core.RenderRequest(job=job.ref, scope=scope, inputs=args, inputs_schema=schema)
    arguments = (await job.run(core.RENDER, render, ctx, "fill in its args")).inputs
    if level.tool == ASK_USER:
        return AttemptOutput(decided=await ask_user(job, ctx, arguments))
    return await call_as_level(job, level, ctx, level.tool, arguments, level.timeout_s)


async def pause_before_retry(job: Job, ctx: LevelContext) -> None:
    counters = ctx.counters
    if counters.attempts == 1:
        counters.gave_up_waiting = False
    elif counters.spaces_retries:
        seconds = min(2 ** (counters.attempts - 1), _MAX_RETRY_PAUSE_S)
        await job.sleep(seconds * workflow.random().uniform(1, 1.25), ctx.summary("retry later"))


async def call_as_level(
    job: Job, level: Level, ctx: LevelContext, name: str, arguments: Value, timeout_s: float | None
) -> AttemptOutput:
    """Make the one call that is a level's attempt."""
    counters = ctx.counters
    # `patience_s` applies once per visit, however many attempts the visit has.
    patience_s = 0.0 if counters.gave_up_waiting else level.patience_s
    request = _request(job, level, ctx, name, arguments)
    request.timeout_s = timeout_s
    request.may_repeat, counters.may_repeat = counters.may_repeat, False
    result, tries = await _run_with_retries(job, ctx, request, patience_s)
    counters.gave_up_waiting |= result.error is not None and tries > 1
    counters.spaces_retries = job.plan.format >= 2 and not result.skip_wait
    _apply_changes(job, ctx, name, result, ())
    if result.simulated and result.output:
        job.simulated[ctx.path] = level.id
        data = with_placeholders(result.output.data, job.planned, level.id)
        return AttemptOutput(Value.of(data, parsed=True))
    return AttemptOutput(result.require().output, warnings=result.warnings)


async def call_tool(
    job: Job, level: Level, ctx: LevelContext, use: core.ToolUse, author: Author
) -> effects.EffectResult:
    """Run a model's tool call. Built-in tools are not waited for: the model has other sources."""
    patience_s = 0.0 if use.name in BUILT_IN_TOOLS else min(level.patience_s, _TOOL_LOOP_PATIENCE_S)
    request = _request(job, level, ctx, use.name, use.arguments)
    request.for_model = True
    result, _ = await _run_with_retries(job, ctx, request, patience_s)
    _apply_changes(job, ctx, use.name, result, [author])
    return result


async def wait_until_listed(job: Job, level: Level, ctx: LevelContext, names: list[str]) -> None:
    """Wait for these tools' MCP servers, which must list them before a model is called."""
    for name in names:
        request = _request(job, level, ctx, name, Value())
        request.only_find = True
        result, _ = await _run_with_retries(job, ctx, request, level.patience_s)
        result.require()


def _request(
    job: Job, level: Level, ctx: LevelContext, name: str, arguments: Value
) -> effects.ToolRequest:
    return effects.ToolRequest(
        job=job.ref,
        level_id=level.id,
        path=ctx.path,
        name=name,
        arguments=arguments,
        network=level.network,
        timeout_s=level.timeout_s,
        visits=job.state.visits,
    )


async def _run_with_retries(
    job: Job, ctx: LevelContext, request: effects.ToolRequest, patience_s: float
) -> tuple[effects.EffectResult, int]:
    """Return the last result and the number of tries. Each try has its own journal row."""
    service = ""
    with OutageWaiter(job, ctx.summary("wait for a service"), patience_s) as waiter:
        for tries in count(1):
            path = ctx.path if tries == 1 else f"{ctx.path}+{tries}"
            call, call_ctx = request.model_copy(update={"path": path}), replace(ctx, path=path)
            result = await run_in_workspace(job, effects.RUN_TOOL, call, call_ctx, call.name)
            if not (outage := result.outage) or job.plan.format == 1:
                waiter.record_answer(service)
                break
            service = outage.service
            if result.skip_wait:
                continue
            waiter.record_outage(outage)
            if waiter.is_expired:
                break
            try:
                await waiter.pause()
            except asyncio.CancelledError:
                job.wait_reason = f" Level '{ctx.label}' was waiting for {service}."
                raise
    if result.simulated:
        job.note_simulated(ctx.level_id, result.simulated)
    # This text can reach a prompt, so it uses only what a fixture holds.
    if result.error and tries > 1 and result.error.code != ErrorCode.OUTCOME_UNKNOWN:
        waited = f" The job waited for {request.name} for up to {patience_s:g} s (patience_s)."
        result.error.message += waited
    return result, tries


def _apply_changes(
    job: Job, ctx: LevelContext, name: str, result: effects.EffectResult, authors: Sequence[Author]
) -> None:
    ctx.files.advance(result.workspace, authors)
    for changed in result.changes:
        if changed.change != "deleted" and result.workspace:
            written = events.FileCreated(
                path=changed.path, change=changed.change, tool=name, commit=result.workspace.commit
            )
            job.emit(ctx, written)
