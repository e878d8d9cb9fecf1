"""A `brain` job's steps up to its plan: pin the registry, route, and read the planner's reply."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from functools import cache
from typing import Any

from temporalio import activity
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.service import RPCError

from cerebrum import settings
from cerebrum.activities import effects
from cerebrum.activities.services import Services
from cerebrum.brain.client import WHOLE_CHARS, BrainClient
from cerebrum.brain.patterns import Patterns
from cerebrum.brain.registry import CurrentRegistry
from cerebrum.brain.shortlist import shortlist
from cerebrum.errors import CerebrumError, InputError
from cerebrum.payloads import brain_steps as steps
from cerebrum.payloads.brain import BrainState, Ladder
from cerebrum.payloads.routing import INFERENCE_QUEUE
from cerebrum.payloads.routing_registry import Capability
from cerebrum.payloads.value import Value
from cerebrum.payloads.work_steps import Outcome
from cerebrum.policy import tasks
from cerebrum.runtime.roles import left_out
from cerebrum.store.effects import Effect
from cerebrum.store.routing import RoutingRecords

_registry = CurrentRegistry()
_FOLLOW_S = 2


async def follow_registry() -> None:
    """Between jobs too, so that there is a last good registry when a bad edit comes."""
    while True:
        with suppress(InputError, OSError):  # The home may just have been deleted.
            await _registry.read()
        await asyncio.sleep(_FOLLOW_S)


async def pin_registry(services: Services) -> BrainState:
    enabled = (await _registry.read(RoutingRecords(services.database).registry)).enabled

    def dumped() -> dict[str, Any]:
        return {name: entry.model_dump(exclude_defaults=True) for name, entry in enabled.items()}

    return BrainState(registry=await services.blobs.pack(await asyncio.to_thread(dumped), 0))


async def pinned(services: Services, request: steps.BrainRequest) -> tuple[dict[str, Any], str]:
    """The job's capabilities by id, and the request."""
    load = await services.blobs.loader([request.registry, request.prompt])
    return load(request.registry), load(request.prompt)


async def decide(services: Services, request: steps.BrainRequest) -> steps.Decided:
    entries, text = await pinned(services, request)

    async def work() -> Outcome:
        ladder = await _route(services, entries, text, request.job.tenant)
        return Outcome(output=Value.of(ladder.model_dump()))

    # Journalled, so that a reset decides as the first run did, and finds that run's effects.
    effect = Effect(request.job, f"{request.job.path}route", "route", "route", None, True)
    outcome = await effects.once(services, effect, work)
    ladder = Ladder(**outcome.output.data) if outcome.output else Ladder(error=outcome.error)
    if ladder.capability and ladder.capability not in entries:
        ladder.warnings.append(f"'{ladder.capability}' is not in the registry that this job has.")
        ladder.capability, ladder.arguments = None, {}
    if ladder.capability or not entries:
        return steps.Decided(ladder=ladder)
    listed = await asyncio.to_thread(shortlist, entries, text, ladder.candidates)
    return steps.Decided(ladder=ladder, shortlist=await services.blobs.pack(listed))


async def read_plan(services: Services, request: steps.ReadPlanRequest) -> steps.ReadPlan:
    load = await services.blobs.loader([request.registry, request.reply])
    planned = tasks.read_tasks(load(request.reply)["steps"])
    problems = list(tasks.problems(planned, load(request.registry)))
    return steps.ReadPlan(tasks=[] if problems else planned, problems=problems)


async def _route(services: Services, entries: dict[str, Any], text: str, tenant: str) -> Ladder:
    if len(text) > WHOLE_CHARS:  # The inference role would be sent only its two ends.
        ladder = await asyncio.to_thread(_by_pattern, entries, text)
        if ladder.capability:
            return ladder
    try:
        await _expect_inference(services)
        (decision,) = await _client().route([text], tenant)
    except CerebrumError as error:
        ladder = await asyncio.to_thread(_by_pattern, entries, text)
        ladder.error = effects.failed(error).error
        return ladder
    return Ladder.model_validate(decision.model_dump())


def _by_pattern(entries: dict[str, Any], text: str) -> Ladder:
    """Step 1 needs no embedder, so it goes on without the inference role."""
    hit = Patterns(map(Capability.model_validate, entries.values())).first_hit(text)
    ladder = Ladder(capability=hit.capability, arguments=hit.arguments, warnings=hit.warnings)
    if hit.capability:
        ladder.step, ladder.score = 1, 1
    return ladder


async def _expect_inference(services: Services) -> None:
    """A role that was left out here is not waited for, unless it runs somewhere else."""
    if "inference" not in left_out(services.env):
        return
    client = activity.client()
    queue = TaskQueue(name=INFERENCE_QUEUE)
    try:
        described = await client.workflow_service.describe_task_queue(
            DescribeTaskQueueRequest(namespace=client.namespace, task_queue=queue)
        )
    except RPCError:
        return
    if not described.pollers:
        message = "The inference role is left out by CEREBRUM_WITHOUT, so only patterns were tried."
        raise CerebrumError("client_unavailable", message)


@cache
def _client() -> BrainClient:
    return BrainClient(settings.environment())
