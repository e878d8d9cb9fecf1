"""A `brain` job's first activities: pin the registry, route, and read the planner's reply."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any

from temporalio import activity
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.service import RPCError

from cerebrum import settings
from cerebrum.activities import effects
from cerebrum.activities.brain.journal import RunEffect
from cerebrum.activities.services import Services
from cerebrum.brain.client import MAX_ROUTED_CHARS, BrainClient
from cerebrum.brain.direct_answers import asks_about_cerebrum, asks_for_action
from cerebrum.brain.grounding import refusal_in
from cerebrum.brain.registry.loader import CurrentRegistry
from cerebrum.brain.registry.patterns import PatternMatcher
from cerebrum.brain.registry.pinning import PinnedRegistry
from cerebrum.brain.shortlist import shortlist
from cerebrum.brain.store.records import RoutingRecords
from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.payloads.activities import brain as defs
from cerebrum.payloads.activities.effects import EffectResult
from cerebrum.payloads.activities.routing import INFERENCE_QUEUE
from cerebrum.payloads.state.brain import BrainState, RouteChoice
from cerebrum.payloads.value import Value
from cerebrum.policy import tasks
from cerebrum.spec.capabilities import Capability, CapabilityRegistry
from cerebrum.store.journal.brain_steps import PLAN_EFFECT, reused_effect
from cerebrum.store.journal.effects import Effect
from cerebrum.util.text import clip
from cerebrum.util.worker_roles import disabled_roles

_registry = CurrentRegistry()
_pinned = PinnedRegistry()
_WATCH_S = 2
_REFUSAL_CHARS = 300


async def watch_registry(services: Services) -> None:
    """Store each valid registry, so that a role that starts after a bad edit still has one."""
    records, stored = RoutingRecords(services.database), None
    while True:
        await asyncio.sleep(_WATCH_S)  # First, so that parsing does not slow a stack's first job.
        with suppress(InputError, OSError):  # The home may just have been deleted.
            if (file := await _registry.read_file()) is not stored:
                await records.set_registries({file.document.file: file.content})
                stored = file


async def pin_registry(services: Services) -> BrainState:
    registry = await _registry.read(RoutingRecords(services.database).registry)
    return await pin(services, registry)


async def pin(services: Services, registry: CapabilityRegistry) -> BrainState:
    stored = await _pinned.store(registry, services.blobs)
    return BrainState(registry=stored, synonyms=registry.synonyms)


async def load_pinned(services: Services, request: defs.BrainRequest) -> tuple[dict[str, Any], str]:
    """Return the job's pinned capabilities by id, and the request's text."""
    load = await services.blobs.loader([request.registry, request.prompt])
    return load(request.registry), load(request.prompt)


async def decide(
    services: Services, request: defs.BrainRequest, run: RunEffect = effects.run_once
) -> defs.DecideResult:
    entries, text = await load_pinned(services, request)
    today = f"{datetime.now(UTC):%A %F}"

    async def work() -> EffectResult:
        choice = await _route(services, entries, text, request.job.tenant)
        return EffectResult(output=Value.of(choice.model_dump() | {"today": today}))

    # Journalled, so that a reset repeats the first run's decision and finds that run's effects.
    effect = Effect(request.job, f"{request.job.path}route", "route", "route", None, True)
    outcome = await run(services, effect, work)
    choice = (
        RouteChoice(**outcome.output.data) if outcome.output else RouteChoice(error=outcome.error)
    )
    if choice.capability and choice.capability not in entries:
        choice.warnings.append(f"'{choice.capability}' is not in the registry that this job has.")
        choice.capability, choice.arguments = None, {}
    today = outcome.output.data.get("today", today) if outcome.output else today
    decided = defs.DecideResult(ladder=choice, today=today)
    if choice.capability:
        return decided
    if request.plan_format >= 2:
        decided.asks_for_action = asks_for_action(text)
        nearest = entries.get(choice.candidates[0]) if choice.candidates else None
        is_near = choice.threshold is not None and choice.score >= choice.threshold
        is_operation = nearest is not None and nearest["target"]["kind"] == "cerebrum"
        decided.is_about_cerebrum = (is_near and is_operation) or asks_about_cerebrum(text)
    if request.job.is_retry:
        decided.earlier_plan = await _earlier_plan(services, request)
    if entries:
        listed = await asyncio.to_thread(shortlist, entries, text, choice.candidates)
        shown = {"today": today, "capabilities": listed} if request.plan_format >= 2 else listed
        decided.shortlist = await services.blobs.pack(shown)
    return decided


async def _earlier_plan(
    services: Services, request: defs.BrainRequest
) -> defs.ReadPlanResult | None:
    row = await reused_effect(services.database, request.job, PLAN_EFFECT)
    plan = row and row.outcome and row.outcome.output
    return defs.ReadPlanResult(**await services.blobs.load(plan)) if plan else None


async def read_plan(services: Services, request: defs.ReadPlanRequest) -> defs.ReadPlanResult:
    load = await services.blobs.loader([request.registry, request.reply])
    planned = tasks.read_tasks(load(request.reply)["steps"])
    if problems := list(tasks.problems(planned, load(request.registry))):
        return defs.ReadPlanResult(problems=problems)
    plan = defs.ReadPlanResult(tasks=planned)
    if request.plan_format >= 2:
        plan.left_out = (said := refusal_in(load(request.reply))) and clip(said, _REFUSAL_CHARS)
        if planned:  # Planning again could rename a step, which a retry would then repeat.
            packed = await services.blobs.pack(plan.model_dump())
            await services.effects.record_read(request.job, PLAN_EFFECT, packed)
    return plan


async def _route(
    services: Services, entries: dict[str, Any], text: str, tenant: str
) -> RouteChoice:
    # The inference role is sent only the start and the end of a long request.
    if len(text) > MAX_ROUTED_CHARS:
        choice = await asyncio.to_thread(_match_by_pattern, entries, text)
        if choice.capability:
            return choice
    try:
        await _require_inference(services)
        (decision,) = await _client().route([text], tenant)
    except CerebrumError as error:
        choice = await asyncio.to_thread(_match_by_pattern, entries, text)
        choice.error = effects.failed_outcome(error).error
        return choice
    return RouteChoice.model_validate(decision.model_dump())


def _match_by_pattern(entries: dict[str, Any], text: str) -> RouteChoice:
    """Match patterns. It needs no embedder, so it works without the inference role."""
    match = PatternMatcher(map(Capability.model_validate, entries.values())).first_match(text)
    choice = RouteChoice(
        capability=match.capability, arguments=match.arguments, warnings=match.warnings
    )
    if match.capability:
        choice.step, choice.score = 1, 1
    return choice


async def _require_inference(services: Services) -> None:
    """Raise if the inference role is disabled here and polls nowhere else, rather than wait."""
    if "inference" not in disabled_roles(services.env):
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
        raise CerebrumError(ErrorCode.CLIENT_UNAVAILABLE, message)


@cache
def _client() -> BrainClient:
    return BrainClient(settings.environment())
