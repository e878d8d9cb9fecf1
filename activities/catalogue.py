"""The jobs role's steps, as Temporal activities."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any
from uuid import uuid4

from temporalio import activity

from cerebrum.activities import (
    brain_binding,
    brain_calling,
    brain_deciding,
    brain_replying,
    calls,
    checks,
    deploying,
    forking,
    gathering,
    joining,
    opening,
    recording,
    rendering,
    tools,
    workspaces,
)
from cerebrum.activities.manners import define
from cerebrum.activities.services import Services
from cerebrum.errors import CerebrumError
from cerebrum.payloads import (
    brain_steps,
    knowledge_steps,
    retry_steps,
    steps,
    stop_steps,
    work_steps,
)

_MOST_WORKERS = 6
_THIS_WORKER = uuid4()


def activities(services: Services) -> list[Callable[..., Any]]:
    return [
        _define(services, steps.OPEN_JOB, opening.open_job),
        _define(services, steps.OPEN_SUB_JOB, opening.open_sub_job),
        _define(services, steps.CHECK_ID, opening.check_id),
        _define(services, steps.RECORD_EVENTS, recording.record_events),
        _define(services, steps.END_JOB, recording.end_job),
        _define(services, knowledge_steps.AWAIT_HUB, gathering.await_hub),
        _define(services, knowledge_steps.GATHER, gathering.gather),
        _define(services, steps.PREPARE_MODEL, calls.prepare_model),
        _define(services, steps.CALL_MODEL, calls.call_model),
        _define(services, steps.READ_CHARGES, recording.read_charges),
        _define(services, stop_steps.STOP_CALLS, recording.stop_calls),
        _define(services, steps.READ_SPENT, recording.read_spent),
        _define(services, retry_steps.CHECK_REUSE, forking.check_reuse),
        _define(services, retry_steps.FIND_DECISION, forking.find_decision),
        _define(services, steps.RENDER, rendering.render),
        _define(services, steps.LOOK_UP, rendering.look_up),
        _define(services, steps.VERIFY, checks.verify),
        _define(services, steps.JOIN, joining.join),
        _define(services, work_steps.RUN_TOOL, tools.run_tool),
        _define(services, work_steps.OPEN_WORKSPACE, workspaces.open_workspace),
        _define(services, work_steps.MERGE_WORKSPACES, workspaces.merge),
        _define(services, work_steps.DEPLOY, deploying.deploy),
        _define(services, brain_steps.DECIDE, brain_deciding.decide),
        _define(services, brain_steps.READ_PLAN, brain_deciding.read_plan),
        _define(services, brain_steps.BIND, brain_binding.bind),
        _define(services, brain_steps.PREPARE, brain_calling.prepare),
        _define(services, brain_steps.CALL, brain_calling.call),
        _define(services, brain_steps.DIGEST, brain_replying.digest),
        _define(services, brain_steps.ASSEMBLE, brain_replying.assemble),
    ]


def handoffs(services: Services) -> list[Callable[..., Any]]:
    return [_define(services, brain_steps.HAND_OFF, brain_calling.call)]


def _define(
    services: Services,
    step: steps.Step[steps.Request, steps.Result],
    work: Callable[[Services, steps.Request], Awaitable[steps.Result]],
) -> Callable[..., Any]:
    async def run(request: steps.Request) -> steps.Result:
        if not isinstance(request, steps.StepRequest):
            return await work(services, request)
        await _refuse_if_deadly(services)
        storing = None
        if request.events:
            storing = asyncio.create_task(recording.record_events(services, request.events))
        try:
            return await work(services, request)
        finally:
            if storing:
                await storing

    return define(step, run)


async def _refuse_if_deadly(services: Services) -> None:
    """Counts workers and not tries, so that an outage of any length fails no step."""
    info = activity.info()
    if info.attempt > 1:
        step = f"{info.workflow_run_id}:{info.activity_id}"
        if await services.records.count_worker(step, _THIS_WORKER) > _MOST_WORKERS:
            message = f"{_MOST_WORKERS} workers in a row died while running its step."
            raise CerebrumError("step_lost", message)
