"""The activities of the jobs role."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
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

_MAX_WORKERS = 6
_THIS_WORKER = uuid4()

Handlers = Mapping[steps.Step[Any, Any], Callable[[Any, Any], Awaitable[Any]]]

HANDLERS: Handlers = {
    steps.OPEN_JOB: opening.open_job,
    steps.OPEN_SUB_JOB: opening.open_sub_job,
    steps.CHECK_ID: opening.check_id,
    steps.RECORD_EVENTS: opening.record_events,
    steps.END_JOB: opening.end_job,
    knowledge_steps.AWAIT_HUB: gathering.await_hub,
    knowledge_steps.GATHER: gathering.gather,
    steps.PREPARE_MODEL: calls.prepare_model,
    steps.CALL_MODEL: calls.call_model,
    steps.READ_CHARGES: opening.read_charges,
    stop_steps.STOP_CALLS: opening.stop_calls,
    steps.READ_SPENT: opening.read_spent,
    retry_steps.CHECK_REUSE: forking.check_reuse,
    retry_steps.FIND_DECISION: forking.find_decision,
    steps.RENDER: rendering.render,
    steps.LOOK_UP: rendering.look_up,
    steps.VERIFY: checks.verify,
    steps.JOIN: joining.join,
    work_steps.RUN_TOOL: tools.run_tool,
    work_steps.OPEN_WORKSPACE: workspaces.open_workspace,
    work_steps.MERGE_WORKSPACES: workspaces.merge,
    work_steps.DEPLOY: deploying.deploy,
    brain_steps.DECIDE: brain_deciding.decide,
    brain_steps.READ_PLAN: brain_deciding.read_plan,
    brain_steps.BIND: brain_binding.bind,
    brain_steps.PREPARE: brain_calling.prepare,
    brain_steps.CALL: brain_calling.call,
    brain_steps.DIGEST: brain_replying.digest,
    brain_steps.ASSEMBLE: brain_replying.assemble,
}


def activities(services: Services, handlers: Handlers = HANDLERS) -> list[Callable[..., Any]]:
    return [_define(services, step, handler) for step, handler in handlers.items()]


def handoffs(services: Services) -> list[Callable[..., Any]]:
    return [_define(services, brain_steps.HAND_OFF, brain_calling.call)]


def _define(
    services: Services,
    step: steps.Step[steps.Request, steps.Result],
    handler: Callable[[Services, steps.Request], Awaitable[steps.Result]],
) -> Callable[..., Any]:
    async def run(request: steps.Request) -> steps.Result:
        if not isinstance(request, steps.StepRequest):
            return await handler(services, request)
        await _check_worker_deaths(services)
        storing = None
        if request.events:
            storing = asyncio.create_task(opening.record_events(services, request.events))
        try:
            return await handler(services, request)
        finally:
            if storing:
                await storing

    return define(step, run)


async def _check_worker_deaths(services: Services) -> None:
    """Fail an activity that keeps killing workers. Attempts are not counted: outages add those."""
    info = activity.info()
    if info.attempt > 1:
        step = f"{info.workflow_run_id}:{info.activity_id}"
        if await services.records.count_worker(step, _THIS_WORKER) > _MAX_WORKERS:
            message = f"{_MAX_WORKERS} workers in a row died while running its step."
            raise CerebrumError("step_lost", message)
