"""The ways in which a task's target runs: as a step, a handoff, a model's answer or a sub-job."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from cerebrum.payloads import brain_steps as steps
from cerebrum.payloads.brain import BrainState, SubJob, Task
from cerebrum.payloads.files import Files
from cerebrum.payloads.job import Project
from cerebrum.payloads.steps import Rendered
from cerebrum.workflows.brain_levels import level_named
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.produced import Produced
from cerebrum.workflows.sub_job import first_state, run_child
from cerebrum.workflows.turns import ask_model


async def produce(
    job: Job,
    brain: BrainState,
    task: Task,
    place: Place,
    prepared: steps.Prepared,
    on_files: asyncio.Lock,
) -> Produced:
    binding = brain.bindings[task.id]
    if binding.sub_job:
        return await _sub_job(job, binding.sub_job, place, prepared, on_files)
    if binding.how == "model":
        wording = job.planned.wordings["answer"]
        job.planned.wordings[place.level_id] = wording
        level = (binding.level or level_named(job, "answer")).model_copy(
            update={"id": place.level_id}
        )
        return await ask_model(job, level, replace(place, item=prepared.prompt))
    assert task.capability is not None
    request = steps.CallRequest(
        job=job.ref,
        registry=brain.registry,
        prompt=prepared.prompt,
        capability=task.capability,
        level_id=place.level_id,
        path=f"{place.path}/{task.capability}",
        arguments=prepared.arguments,
        changes=binding.changes,
    )
    if binding.how == "handoff":
        outcome = await job.run(steps.HAND_OFF, request, place, "hand off")
    else:
        outcome = await job.run(steps.CALL, request, place, "run")
    return Produced(outcome.require().output)


async def _sub_job(
    job: Job, sub: SubJob, place: Place, prepared: steps.Prepared, on_files: asyncio.Lock
) -> Produced:
    planned = sub.plan.scenarios[sub.scenario]
    rendered = Rendered(prompt=prepared.prompt, inputs=prepared.arguments)
    project = job.state.project or sub.project
    if project is None or not (planned.needs_workspace or sub.project or project.deploy):
        apart = replace(place, files=Files())
        state = first_state(job, planned.scenario, apart, rendered)
        return (await run_child(job, sub.plan, apart, state))[0]
    # A job has one branch, so those that work on it take turns, each going on from the last.
    async with on_files:
        state = first_state(job, planned.scenario, place, rendered)
        if place.files.workspace is None:
            state.project = _own(project, job.ref.job_id)
        produced, files = await run_child(job, sub.plan, place, state)
        place.files.take(files.workspace, files.authors)
        return produced


def _own(project: Project, job_id: str) -> Project:
    """A new project is named, so that a later job can go on."""
    name = project.name or (None if project.repo else job_id)
    return project.model_copy(update={"name": name})
