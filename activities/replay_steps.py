"""The steps that a replay does differently. Every other one is the real one."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from cerebrum.activities import calls, effects, opening, recording, tools, workspaces
from cerebrum.activities.manners import define
from cerebrum.activities.replaying import ReplayServices
from cerebrum.evals import starting_files
from cerebrum.evals.fixture import Used
from cerebrum.evals.matching import printed_alike
from cerebrum.evals.recording import COMMAND
from cerebrum.payloads import knowledge_steps, steps, work_steps
from cerebrum.payloads.job import Fault, Project
from cerebrum.payloads.knowledge import Stock
from cerebrum.payloads.state import JobRef
from cerebrum.payloads.work_steps import Outcome
from cerebrum.spec.names import WORKSPACE_TOOLS
from cerebrum.store.effects import CONTEXT, Effect
from cerebrum.tools.api import ToolError

# A slow machine must not run a replay out of time.
_AMPLE_S = 1800.0
_ONLY_READ = ("web_search", "academic_search")


class ReplaySteps:
    def __init__(self, services: ReplayServices, project: Project | None) -> None:
        self._services, self._project = services, project
        self._player, self._cassette = services.player, services.player.cassette
        self._live = services.player.mode == "live"

    def by_name(self) -> dict[str, Callable[..., Any]]:
        table: list[tuple[steps.Step[Any, Any], Callable[[Any], Awaitable[Any]]]] = [
            (steps.OPEN_JOB, self._open_job),
            (steps.OPEN_SUB_JOB, self._open_sub_job),
            (steps.CALL_MODEL, self._call_model),
            (knowledge_steps.SEARCH, self._search),
            (knowledge_steps.GATHER, self._gather),
            (work_steps.OPEN_WORKSPACE, self._open_workspace),
            (work_steps.RUN_TOOL, self._run_tool),
            (work_steps.DEPLOY, self._deploy),
        ]
        return {step.name: define(step, self._with_events(work)) for step, work in table}

    def _with_events(
        self, work: Callable[[Any], Awaitable[Any]]
    ) -> Callable[[Any], Awaitable[Any]]:
        async def run(request: Any) -> Any:
            if isinstance(request, steps.StepRequest) and request.events:
                await recording.record_events(self._services, request.events)
            return await work(request)

        return run

    async def _open_job(self, request: steps.OpenRequest) -> steps.Opened:
        opened = await opening.open_job(self._services, request)
        if (state := opened.state) and opened.plan:
            opened.plan.format = state.plan_format = self._player.plan_format
            # Added only now, as a job that deploys would be refused without Vercel's token.
            state.project, state.stock = self._project, self._stock(state.job)
            if not self._live:
                seconds = max(state.budget.max_duration_s, _AMPLE_S)
                state.budget = state.budget.model_copy(update={"max_duration_s": seconds})
        return opened

    async def _open_sub_job(self, request: steps.OpenSubJobRequest) -> Stock:
        await opening.open_sub_job(self._services, request)
        return self._stock(request.state.job)

    def _stock(self, job: JobRef) -> Stock:
        passages = self._cassette.context.get(job.path + CONTEXT, ())
        return Stock(collections=list(dict.fromkeys(passage.collection for passage in passages)))

    async def _search(self, request: knowledge_steps.SearchRequest) -> knowledge_steps.Found:
        return knowledge_steps.Found()  # The cassette has the passages themselves.

    async def _gather(self, request: knowledge_steps.GatherRequest) -> knowledge_steps.Gathered:
        recorded = self._cassette.context[request.job.path + CONTEXT]
        passages = [passage for passage in recorded if passage.collection in request.collections]
        return knowledge_steps.Gathered(
            passages=await self._services.blobs.pack([p.model_dump() for p in passages]),
            sources=list(dict.fromkeys(passage.source for passage in passages)),
        )

    async def _call_model(self, call: steps.CallRequest) -> steps.CallResult:
        if self._live:
            return await calls.call_model(self._services, call)
        asked = call.path, call.level_id, call.model.id
        if self._player.must_wait(*asked):
            deferral = steps.Deferral(reason="quota", wait_s=0.05)
        elif await self._player.gave_up(*asked):
            deferral = steps.Deferral(reason="rate_limited", wait_s=0, final=True)
        else:
            result = await calls.call_model(self._services, call)
            return result.model_copy(update={"replayed": True})
        return steps.CallResult(charges=[], deferral=deferral, replayed=True)

    async def _open_workspace(self, request: work_steps.OpenWorkspaceRequest) -> Outcome:
        start = None if request.job.parent_id else self._cassette.workspace
        if start:
            name = request.project.name if request.project else None
            folder = self._services.folder / "project.git"
            request.project = await starting_files.as_project(start, name, folder)
        outcome = await workspaces.open_workspace(self._services, request)
        if start and outcome.workspace:
            outcome.workspace = outcome.workspace.model_copy(update={"branch": start.branch})
        return outcome

    async def _run_tool(self, request: work_steps.ToolRequest) -> Outcome:
        if request.only_find:
            return await tools.run_tool(self._services, request)
        outcome = await self._tool_outcome(request)
        if self._live:
            return outcome
        waited = outcome.error and await self._player.waited_after(request.path)
        outage = work_steps.Outage(service=request.name) if waited else None
        return outcome.model_copy(update={"replayed": True, "outage": outage})

    async def _tool_outcome(self, request: work_steps.ToolRequest) -> Outcome:
        services, name = self._services, request.name
        arguments = await services.blobs.load(request.arguments)
        if name in WORKSPACE_TOOLS:
            if name != COMMAND or self._live:
                return await tools.run_tool(services, request)
            used = await self._player.result(request.path, name, arguments)
            outcome = await tools.run_tool(services, request)
            if outcome.output and used.output is not None:
                printed = await services.blobs.load(outcome.output)
                # It has had its effect on the files. What it prints offline may be anything.
                if request.network or printed_alike(str(used.output), str(printed)):
                    outcome.output = (await self._outcome(request, used)).output
            return outcome
        try:
            await services.toolbox.find(name, await services.plugins(request.job), services.env)
        except ToolError as error:
            return effects.failed(error)
        if not self._live:
            return await self._noted(
                request, await self._player.result(request.path, name, arguments)
            )
        if (known := self._player.result_of(name, arguments)) is None and name in _ONLY_READ:
            return await tools.run_tool(services, request)
        message = f"{name} is not called in an evaluation, and no such call was recorded."
        refused = Used(
            name=name, arguments=arguments, error=Fault(code="not_recorded", message=message)
        )
        return await self._noted(request, known or refused)

    async def _deploy(self, request: work_steps.DeployRequest) -> Outcome:
        return await self._noted(request, await self._player.result(request.path, "deploy", None))

    async def _noted(
        self, request: work_steps.ToolRequest | work_steps.DeployRequest, used: Used
    ) -> Outcome:
        """Through the journal, where verifiers look for what the job has retrieved."""
        effect = Effect(request.job, request.path, None, used.name, used.arguments, True)
        return await effects.once(self._services, effect, lambda: self._outcome(request, used))

    async def _outcome(self, request: steps.StepRequest, used: Used) -> Outcome:
        if used.error:
            return Outcome(error=used.error)
        output = await self._services.blobs.pack(used.output, request.inline_bytes, parsed=True)
        return Outcome(output=output, sources=used.sources)
