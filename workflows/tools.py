"""Calling a tool, for a model or as a `tool` level."""

from __future__ import annotations

from collections.abc import Sequence

from cerebrum.payloads import events, questions, steps, work_steps
from cerebrum.payloads.value import Author, Value
from cerebrum.spec.names import ASK_USER
from cerebrum.spec.scenario import Level, ToolLevel
from cerebrum.workflows import prompts
from cerebrum.workflows.approval import ask_user
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.produced import Produced
from cerebrum.workflows.workspace import run_on_files


async def run_tool_level(job: Job, level: ToolLevel, place: Place) -> Produced:
    request = steps.RenderRequest(
        job=job.ref,
        wording=None,
        scope=prompts.wording(job, place)[1],
        inputs=level.args,
        inputs_schema=questions.ACCEPTED if level.tool == ASK_USER else None,
    )
    arguments = (await job.run(steps.RENDER, request, place, "fill in its args")).inputs
    if level.tool == ASK_USER:
        return await ask_user(job, level, place, arguments)
    outcome = await call(job, level, place, level.tool, arguments)
    return Produced(outcome.require().output)


async def call(
    job: Job, level: Level, place: Place, name: str, arguments: Value, by: Sequence[Author] = ()
) -> work_steps.Outcome:
    request = work_steps.ToolRequest(
        job=job.ref,
        level_id=level.id,
        path=place.path,
        name=name,
        arguments=arguments,
        network=level.network,
        timeout_s=level.timeout_s,
    )
    outcome = await run_on_files(job, work_steps.RUN_TOOL, request, place, name)
    place.files.take(outcome.workspace, by)
    for changed in outcome.changes:
        if changed.change != "deleted" and outcome.workspace:
            written = events.FileCreated(
                path=changed.path, change=changed.change, tool=name, commit=outcome.workspace.commit
            )
            job.emit(place, written)
    return outcome
