"""Calling a tool, for a model or as a `tool` level, and waiting for a service that is down."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from temporalio import workflow

from cerebrum.payloads import events, questions, steps, work_steps
from cerebrum.payloads.value import Author, Value
from cerebrum.policy.outages import Cause, Setback
from cerebrum.spec.names import ASK_USER, BUILT_IN_TOOLS
from cerebrum.spec.scenario import Level, ToolLevel
from cerebrum.workflows import prompts
from cerebrum.workflows.approval import ask_user
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.outages import Wait
from cerebrum.workflows.produced import Produced
from cerebrum.workflows.workspace import run_on_files

# A model that is told of the failure can often go on without the tool.
_IN_A_LOOP_S = 60.0
_LONGEST_RETRY_PAUSE_S = 8


async def run_tool_level(job: Job, level: ToolLevel, place: Place) -> Produced:
    tally = place.tally
    if tally.attempts == 1:
        tally.gave_up_waiting = False
    elif tally.spaces_retries:
        seconds = min(2 ** (tally.attempts - 1), _LONGEST_RETRY_PAUSE_S)
        with job.clock.working():
            await workflow.sleep(
                seconds * workflow.random().uniform(1, 1.25), summary=f"{place.label}: retry later"
            )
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
    # Patience is spent once in a visit, however many attempts it has.
    patience_s = 0.0 if tally.gave_up_waiting else level.patience_s
    asked = _request(job, level, place, level.tool, arguments)
    outcome, tries = await _run(job, place, asked, patience_s)
    tally.gave_up_waiting |= outcome.error is not None and tries > 1
    tally.spaces_retries = job.plan.format >= 2 and not outcome.replayed
    _take_files(job, place, level.tool, outcome, ())
    return Produced(outcome.require().output)


async def call(
    job: Job, level: Level, place: Place, name: str, arguments: Value, by: Sequence[Author] = ()
) -> work_steps.Outcome:
    """A model's call. A search is not waited for, as the model has other sources to try."""
    patience_s = 0.0 if name in BUILT_IN_TOOLS else min(level.patience_s, _IN_A_LOOP_S)
    outcome, _ = await _run(job, place, _request(job, level, place, name, arguments), patience_s)
    _take_files(job, place, name, outcome, by)
    return outcome


async def wait_until_listed(job: Job, level: Level, place: Place, names: Sequence[str]) -> None:
    """Wait for the servers of these tools, which must list them before a model can be asked."""
    for name in names:
        request = _request(job, level, place, name, Value())
        request.only_find = True
        outcome, _ = await _run(job, place, request, level.patience_s)
        outcome.require()


def _request(
    job: Job, level: Level, place: Place, name: str, arguments: Value
) -> work_steps.ToolRequest:
    return work_steps.ToolRequest(
        job=job.ref,
        level_id=level.id,
        path=place.path,
        name=name,
        arguments=arguments,
        network=level.network,
        timeout_s=level.timeout_s,
    )


async def _run(
    job: Job, place: Place, request: work_steps.ToolRequest, patience_s: float
) -> tuple[work_steps.Outcome, int]:
    """The last outcome, and the number of tries. Each try has its own row in the journal."""
    service = ""
    with Wait(job, f"{place.label}: wait for a service", patience_s) as wait:
        for tries in count(1):
            own = replace(place, path=place.path if tries == 1 else f"{place.path}+{tries}")
            this_try = request.model_copy(update={"path": own.path})
            outcome = await run_on_files(job, work_steps.RUN_TOOL, this_try, own, request.name)
            if not (outage := outcome.outage) or job.plan.format == 1:
                wait.answered(service)
                break
            service = outage.service
            if outcome.replayed:
                continue
            cause: Cause = "throttled" if outage.throttled else "down"
            wait.note([Setback(service, cause, outage.retry_after_s or 0, refused=True)])
            if wait.is_over:
                break
            try:
                await wait.pause()
            except asyncio.CancelledError:
                job.stalled = f" Level '{place.label}' was waiting for {service}."
                raise
    # Worded from what a fixture holds, since it can reach a prompt.
    if outcome.error and tries > 1 and outcome.error.code != work_steps.OUTCOME_UNKNOWN:
        waited = f" The job waited for {request.name} for up to {patience_s:g} s (patience_s)."
        outcome.error.message += waited
    return outcome, tries


def _take_files(
    job: Job, place: Place, name: str, outcome: work_steps.Outcome, by: Sequence[Author]
) -> None:
    place.files.take(outcome.workspace, by)
    for changed in outcome.changes:
        if changed.change != "deleted" and outcome.workspace:
            written = events.FileCreated(
                path=changed.path, change=changed.change, tool=name, commit=outcome.workspace.commit
            )
            job.emit(place, written)
