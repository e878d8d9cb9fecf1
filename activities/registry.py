"""The activities of the jobs role."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from uuid import uuid4

from temporalio import activity

from cerebrum.activities import (
    deploy,
    experiments,
    gates,
    job,
    join,
    render,
    reuse,
    steps,
    tools,
    verify,
    workspaces,
)
from cerebrum.activities.brain import binding, decision, execution, preparation, reply
from cerebrum.activities.knowledge import context
from cerebrum.activities.model_call import attachments, calls
from cerebrum.activities.services import Services
from cerebrum.activities.sessions import turns
from cerebrum.activities.wrapper import define_activity
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads.activities import brain, core, effects, job_retry, knowledge, stop
from cerebrum.payloads.activities.destination import FIND_DESTINATION
from cerebrum.payloads.activities.experiments import PREPARE_ROUND, RECORD_TRIAL
from cerebrum.payloads.activities.gates import CHECK_FORM, PREPARE_GATE
from cerebrum.payloads.activities.pull_request import OPEN_PULL_REQUEST, PREPARE_PULL_REQUEST
from cerebrum.payloads.activities.steps import PREPARE_WAIT, READ_EVENTS, SET_VALUES
from cerebrum.payloads.activities.turns import BEGIN_TURN

_MAX_WORKERS = 6
_THIS_WORKER = uuid4()

Handlers = Mapping[core.ActivityDef[Any, Any], Callable[[Any, Any], Awaitable[Any]]]

HANDLERS: Handlers = {
    core.OPEN_JOB: job.open_job,
    core.OPEN_SUB_JOB: job.open_sub_job,
    core.CHECK_ID: job.check_id,
    core.RECORD_EVENTS: job.record_events,
    core.END_JOB: job.end_job,
    BEGIN_TURN: turns.begin_turn,
    knowledge.AWAIT_HUB: context.await_hub,
    knowledge.GATHER: context.gather,
    core.PREPARE_MODEL: calls.prepare_model,
    core.MEASURE_FILES: attachments.measure_files,
    core.CALL_MODEL: calls.call_model,
    core.READ_CHARGES: job.read_charges,
    stop.STOP_CALLS: job.stop_calls,
    core.READ_SPENT: job.read_spent,
    job_retry.CHECK_REUSE: reuse.check_reuse,
    job_retry.FIND_DECISION: reuse.find_decision,
    core.RENDER: render.render,
    core.LOOK_UP: render.look_up,
    PREPARE_GATE: gates.prepare_gate,
    CHECK_FORM: gates.check_form,
    core.VERIFY: verify.verify,
    core.JOIN: join.join,
    SET_VALUES: steps.set_values,
    PREPARE_WAIT: steps.prepare_wait,
    READ_EVENTS: steps.read_events,
    effects.RUN_TOOL: tools.run_tool,
    effects.OPEN_WORKSPACE: workspaces.open_workspace,
    effects.MERGE_WORKSPACES: workspaces.merge,
    FIND_DESTINATION: deploy.find_destination,
    effects.DEPLOY: deploy.deploy,
    PREPARE_PULL_REQUEST: workspaces.prepare_pull_request,
    OPEN_PULL_REQUEST: workspaces.open_pull_request,
    PREPARE_ROUND: experiments.prepare_round,
    RECORD_TRIAL: experiments.record_trial,
    brain.DECIDE: decision.decide,
    brain.READ_PLAN: decision.read_plan,
    brain.BIND: binding.bind,
    brain.PREPARE: preparation.prepare,
    brain.CALL: execution.call,
    brain.DIGEST: reply.digest,
    brain.ASSEMBLE: reply.assemble,
}


def activities(services: Services, handlers: Handlers = HANDLERS) -> list[Callable[..., Any]]:
    return [_define(services, definition, handler) for definition, handler in handlers.items()]


def handoffs(services: Services) -> list[Callable[..., Any]]:
    return [_define(services, brain.HAND_OFF, execution.call)]


def _define(
    services: Services,
    definition: core.ActivityDef[core.Request, core.Result],
    handler: Callable[[Services, core.Request], Awaitable[core.Result]],
) -> Callable[..., Any]:
    async def run(request: core.Request) -> core.Result:
        if not isinstance(request, core.ActivityRequest):
            result = await handler(services, request)
            if isinstance(result, core.OpenResult):
                services.scheduler.note_active(result.job.tenant)
            return result
        await _check_worker_deaths(services)
        storing = None
        if request.events:
            storing = asyncio.create_task(job.record_events(services, request.events))
        try:
            if activity.info().is_local:  # It holds up its workflow's task.
                return await handler(services, request)
            async with services.scheduler.turn(request.job.tenant):
                return await handler(services, request)
        finally:
            if storing:
                await storing

    return define_activity(definition, run)


async def _check_worker_deaths(services: Services) -> None:
    """Fail an activity that keeps killing workers. Attempts are not counted: outages add those."""
    info = activity.info()
    if info.attempt > 1:
        step = f"{info.workflow_run_id}:{info.activity_id}"
        if await services.records.count_worker(step, _THIS_WORKER) > _MAX_WORKERS:
            message = f"{_MAX_WORKERS} workers in a row died while running its step."
            raise CerebrumError(ErrorCode.STEP_LOST, message)
