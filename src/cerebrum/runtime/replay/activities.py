"""The activities that a replay replaces. All others are the production ones."""

import asyncio
from functools import partial
from typing import Any

from cerebrum.activities import job, steps, tools, workspaces
from cerebrum.activities.brain import binding, decision, execution, preparation
from cerebrum.activities.brain.journal import Work
from cerebrum.activities.effects import failed_outcome, run_once
from cerebrum.activities.model_call import calls
from cerebrum.activities.model_call.requests import build_request
from cerebrum.activities.registry import Handlers
from cerebrum.brain.registry.loader import load_registry
from cerebrum.errors import ErrorCode, InputError
from cerebrum.evals import starting_files
from cerebrum.evals.fixture import RecordedTool, abridged
from cerebrum.evals.recorder import COMMAND, wait_request
from cerebrum.evals.replay.gates import level_of
from cerebrum.evals.replay.matcher import outputs_match
from cerebrum.payloads.activities import brain, core, effects, knowledge
from cerebrum.payloads.activities.destination import FIND_DESTINATION
from cerebrum.payloads.activities.effects import DeployRequest, EffectResult, ToolRequest
from cerebrum.payloads.activities.pull_request import OPEN_PULL_REQUEST, PREPARE_PULL_REQUEST
from cerebrum.payloads.activities.steps import PREPARE_WAIT, PreparedWait, WaitRequest
from cerebrum.payloads.job import Fault
from cerebrum.payloads.knowledge import KnowledgeInventory
from cerebrum.payloads.state.job import JobRef
from cerebrum.payloads.state.waits import WaitResult
from cerebrum.runtime.replay.services import ReplayServices
from cerebrum.spec.brain import BRAIN
from cerebrum.spec.bundle import Bundle
from cerebrum.spec.names import WORKSPACE_TOOLS
from cerebrum.store.jobs.waits import open_waits
from cerebrum.store.journal.effects import CONTEXT_EFFECT, Effect
from cerebrum.tools.base import Tool, ToolError

# So that a replay does not time out on a slow machine.
_MIN_DURATION_S = 1800.0
_NO_EVENT = "(never sent)"
_READ_ONLY_TOOLS = ("web_search", "academic_search")


async def _open_job(services: ReplayServices, request: core.OpenRequest) -> core.OpenResult:
    opened = await job.open_job(services, request)
    if (state := opened.state) and opened.plan:
        opened.plan.format = state.plan_format = services.player.plan_format
        # Added only now, as a job that deploys would be rejected without Vercel's token.
        state.project, state.stock = services.player.project, _collections(services, state.job)
        state.session = services.player.session
        if state.brain:  # This process may lack the variables that the stack was started with.
            registry = await asyncio.to_thread(load_registry, services.team_env)
            state.brain = await decision.pin(services, registry)
        if not services.player.is_live:
            seconds = max(state.budget.max_duration_s, _MIN_DURATION_S)
            state.budget = state.budget.model_copy(update={"max_duration_s": seconds})
    return opened


async def _open_sub_job(
    services: ReplayServices, request: core.OpenSubJobRequest
) -> KnowledgeInventory:
    await job.open_sub_job(services, request)
    return _collections(services, request.state.job)


def _collections(services: ReplayServices, job: JobRef) -> KnowledgeInventory:
    passages = services.player.cassette.context.get(job.path + CONTEXT_EFFECT, ())
    return KnowledgeInventory(
        collections=list(dict.fromkeys(passage.collection for passage in passages))
    )


async def _search(*_: object) -> knowledge.RetrievalResult:
    return knowledge.RetrievalResult()  # The cassette has the passages themselves.


async def _gather(
    services: ReplayServices, request: knowledge.GatherRequest
) -> knowledge.GatherResult:
    recorded = services.player.cassette.context[request.job.path + CONTEXT_EFFECT]
    passages = [passage for passage in recorded if passage.collection in request.collections]
    return knowledge.GatherResult(
        passages=await services.blobs.pack([p.model_dump() for p in passages]),
        sources=list(dict.fromkeys(passage.source for passage in passages)),
    )


async def _call_model(services: ReplayServices, call: core.CallRequest) -> core.CallResult:
    player = services.player
    if player.is_live:
        return await calls.call_model(services, call)
    if call.cut_requests:  # A repeat was not sent, which must not be taken for a busy model.
        built = await build_request(services, call)
        if repeat := calls.repeated_cut(call, built.request):
            return repeat
    if player.must_wait(call.path, call.level_id, call.model.id):
        deferral = core.Deferral(reason="quota", wait_s=0.05)
    elif await player.gave_up(call.path, call.level_id, call.model.id):
        deferral = core.Deferral(reason="rate_limited", wait_s=0, final=True)
    else:
        result = await calls.call_model(services, call)
        return result.model_copy(update={"skip_wait": True})
    return core.CallResult(charges=[], deferral=deferral, skip_wait=True)


async def _open_workspace(
    services: ReplayServices, request: effects.OpenWorkspaceRequest
) -> EffectResult:
    start = None if request.job.parent_id else services.player.cassette.workspace
    if start:
        name = request.project.name if request.project else None
        folder = services.folder / "project.git"
        request.project = await starting_files.as_project(start, name, folder)
    outcome = await workspaces.open_workspace(services, request)
    if start and outcome.workspace:
        outcome.workspace = outcome.workspace.model_copy(update={"branch": start.branch})
    return outcome


async def _run_tool(services: ReplayServices, request: ToolRequest) -> EffectResult:
    if request.only_find:
        return await tools.run_tool(services, request)
    run = _run_workspace_tool if request.name in WORKSPACE_TOOLS else _run_outside_tool
    outcome = await run(services, request)
    if services.player.is_live:
        return outcome
    waited = outcome.error and await services.player.waited_after(request.path)
    outage = effects.Outage(service=request.name) if waited else None
    return outcome.model_copy(update={"skip_wait": True, "outage": outage})


async def _run_workspace_tool(services: ReplayServices, request: ToolRequest) -> EffectResult:
    if request.name != COMMAND or services.player.is_live:
        return await tools.run_tool(services, request)
    arguments = await services.blobs.load(request.arguments)
    recorded = await services.player.result(request.path, request.name, arguments)
    outcome = await tools.run_tool(services, request)
    if outcome.output and recorded.output is not None:
        printed = await services.blobs.load(outcome.output)
        # The command ran for its effect on the files. Offline, it may print anything.
        if request.network or outputs_match(_printed(recorded.output), _printed(printed)):
            outcome.output = (await _outcome(services, request, recorded)).output
    return outcome


def _printed(output: object) -> str:
    """Return a command's exit status and output, whether or not it had `parse: json`."""
    return "{exit_code}\n{stdout}".format_map(output) if isinstance(output, dict) else str(output)


async def _run_outside_tool(services: ReplayServices, request: ToolRequest) -> EffectResult:
    player, name = services.player, request.name
    arguments = await services.blobs.load(request.arguments)
    try:
        tool = await services.toolbox.find(name, await services.plugins(request.job), services.env)
    except ToolError as error:
        return failed_outcome(error)
    if tool.access in ("reads_files", "writes_files"):
        return await _run_document_tool(services, request, arguments)
    if not player.is_live:
        return await _journal(services, request, await player.result(request.path, name, arguments))
    known = player.find_tool_call(request.path, name, arguments)
    if known is None and _only_reads(tool, arguments):
        return await tools.run_tool(services, request)
    if known is None and tool.is_write:
        known = player.find_write(request.path, name, arguments)
    message = f"{name} is not called in an evaluation, and no such call was recorded."
    missing = Fault(code=ErrorCode.NOT_RECORDED, message=message)
    known = known or RecordedTool(name=name, arguments=arguments, error=missing)
    return await _journal(services, request, known)


def _only_reads(tool: Tool, arguments: Any) -> bool:
    if tool.is_write:
        return not tool.is_write(arguments)
    return tool.spec.name in _READ_ONLY_TOOLS


async def _run_document_tool(
    services: ReplayServices, request: ToolRequest, arguments: Any
) -> EffectResult:
    """Run it on the fixture's files, once its arguments are found to match."""
    player = services.player
    if player.is_live:
        return await tools.run_tool(services, request)
    await player.result(request.path, request.name, abridged(arguments))
    outcome = await tools.run_tool(services, request)
    if outcome.output:
        player.matcher.add_written(await services.blobs.load(outcome.output))
    return outcome


async def _prepare_wait(services: ReplayServices, request: WaitRequest) -> PreparedWait:
    player, step = services.player, request.step
    prepared = await steps.prepare_wait(services, request)
    level = level_of(player, step)
    wanted = wait_request(prepared.model_dump(mode="json"))
    ended = player.wait(step, wanted, can_time_out=bool(level and level.timeout_s))
    if ended is None:
        raise InputError(ErrorCode.NOT_RECORDED, "its end was not recorded.")
    if not ended.answered:
        # It stays open in the workflow, where it holds no slot, until it is stopped as before.
        is_open = partial(open_waits, services.database, request.job.root_id)
        services.leased.add(asyncio.create_task(player.watch_open_wait(step, is_open)))
        return PreparedWait(event=prepared.event or _NO_EVENT)
    output = await services.blobs.pack(
        {"data": ended.data, "timed_out": ended.timed_out}, request.inline_bytes
    )
    prepared.earlier = WaitResult(output=output, timed_out=ended.timed_out)
    return prepared


async def _deploy(services: ReplayServices, request: DeployRequest) -> EffectResult:
    recorded = await services.player.result(request.path, "deploy", None)
    return await _journal(services, request, recorded)


async def _without_forge(*_: object) -> EffectResult:
    return EffectResult()


async def _journal(
    services: ReplayServices, request: ToolRequest | DeployRequest, recorded: RecordedTool
) -> EffectResult:
    """Store the recorded outcome in the journal, where verifiers look for the job's sources."""
    effect = Effect(request.job, request.path, None, recorded.name, recorded.arguments, True)
    return await run_once(services, effect, lambda: _outcome(services, request, recorded))


async def _outcome(
    services: ReplayServices, request: core.ActivityRequest, recorded: RecordedTool
) -> EffectResult:
    if recorded.error:
        return EffectResult(error=recorded.error)
    output = await services.blobs.pack(recorded.output, request.inline_bytes, parsed=True)
    return EffectResult(output=output, sources=recorded.sources)


async def _play_effect(services: ReplayServices, effect: Effect, _: Work) -> EffectResult:
    """Answer one of the Brain's effects from the cassette. Even a live run does none of them."""
    player, name, arguments = services.player, effect.name, effect.request
    if player.is_live:
        message = f"{name} is not called in an evaluation, and no such call was recorded."
        missing = RecordedTool(name=name, error=Fault(code=ErrorCode.NOT_RECORDED, message=message))
        recorded = player.find_tool_call(effect.path, name, arguments) or missing
    else:
        recorded = await player.result(effect.path, name, arguments)
    request = core.ActivityRequest(job=effect.job)
    return await run_once(services, effect, lambda: _outcome(services, request, recorded))


async def _step_bundle(services: ReplayServices, tenant: str, scenario_id: str) -> Bundle:
    scenarios = {name: each for name, each in services.bundle.scenarios.items() if name != BRAIN}
    if scenario_id not in scenarios:
        message = f"the recorded job did not run the scenario '{scenario_id}'."
        raise InputError(ErrorCode.NOT_RECORDED, message)
    return Bundle(root=scenario_id, scenarios=scenarios, folders=services.bundle.folders)


REPLAY_HANDLERS: Handlers = {
    brain.DECIDE: partial(decision.decide, run=_play_effect),
    brain.BIND: partial(binding.bind, run=_play_effect, load=_step_bundle),
    brain.PREPARE: partial(preparation.prepare, run=_play_effect),
    brain.CALL: partial(execution.call, run=_play_effect),
    brain.HAND_OFF: partial(execution.call, run=_play_effect),
    core.OPEN_JOB: _open_job,
    core.OPEN_SUB_JOB: _open_sub_job,
    core.CALL_MODEL: _call_model,
    knowledge.SEARCH: _search,
    knowledge.GATHER: _gather,
    effects.OPEN_WORKSPACE: _open_workspace,
    effects.RUN_TOOL: _run_tool,
    PREPARE_WAIT: _prepare_wait,
    FIND_DESTINATION: _deploy,
    effects.DEPLOY: _deploy,
    PREPARE_PULL_REQUEST: _without_forge,
    OPEN_PULL_REQUEST: _without_forge,
}
