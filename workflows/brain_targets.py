"""Running a task's target: as an activity, a handoff, a model's answer or a sub-job."""

import asyncio
from dataclasses import replace

from cerebrum.payloads import brain_steps
from cerebrum.payloads.brain import BrainState, SubJob, Task
from cerebrum.payloads.steps import Rendered
from cerebrum.payloads.workspace import Files
from cerebrum.workflows.brain_levels import find_level
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.produced import AttemptOutput
from cerebrum.workflows.sub_job import initial_state, run_sub_job
from cerebrum.workflows.turns import run_llm_level


async def run_target(
    job: Job,
    state: BrainState,
    task: Task,
    ctx: LevelContext,
    prepared: brain_steps.Prepared,
    workspace_lock: asyncio.Lock,
) -> AttemptOutput:
    binding = state.bindings[task.id]
    if binding.sub_job:
        return await _run_as_sub_job(job, binding.sub_job, ctx, prepared, workspace_lock)
    if binding.how == "model":
        job.planned.wordings[ctx.level_id] = job.planned.wordings["answer"]
        level = (binding.level or find_level(job, "answer")).model_copy(update={"id": ctx.level_id})
        return await run_llm_level(job, level, replace(ctx, item=prepared.prompt))
    assert task.capability is not None
    request = brain_steps.CallRequest(
        job=job.ref,
        registry=state.registry,
        prompt=prepared.prompt,
        capability=task.capability,
        level_id=ctx.level_id,
        path=f"{ctx.path}/{task.capability}",
        arguments=prepared.arguments,
        changes=binding.changes,
    )
    is_handoff = binding.how == "handoff"
    activity, action = (
        (brain_steps.HAND_OFF, "hand off") if is_handoff else (brain_steps.CALL, "run")
    )
    return AttemptOutput((await job.run(activity, request, ctx, action)).require().output)


async def _run_as_sub_job(
    job: Job,
    sub: SubJob,
    ctx: LevelContext,
    prepared: brain_steps.Prepared,
    workspace_lock: asyncio.Lock,
) -> AttemptOutput:
    planned = sub.plan.scenarios[sub.scenario]
    rendered = Rendered(prompt=prepared.prompt, inputs=prepared.arguments)
    project = job.state.project or sub.project
    if project is None or not (planned.needs_workspace or sub.project or project.deploy):
        no_files = replace(ctx, files=Files())
        state = initial_state(job, planned.scenario, no_files, rendered)
        return (await run_sub_job(job, sub.plan, no_files, state))[0]
    # A job has one branch, so its sub-jobs run on it in turn, each continuing from the last.
    async with workspace_lock:
        state = initial_state(job, planned.scenario, ctx, rendered)
        if ctx.files.workspace is None:
            # A new project is given a name, so that a later job can continue it.
            name = project.name or (None if project.repo else job.ref.job_id)
            state.project = project.model_copy(update={"name": name})
        attempt, files = await run_sub_job(job, sub.plan, ctx, state)
        ctx.files.advance(files.workspace, files.authors)
        return attempt
