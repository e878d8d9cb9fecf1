"""The `brain` workflow type: route the request, run the chosen tasks, and reply."""

import asyncio
from dataclasses import replace

from temporalio import workflow

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads.activities import brain
from cerebrum.payloads.job import Fault
from cerebrum.payloads.state.brain import BrainState, RouteChoice, Task, TaskResult
from cerebrum.payloads.value import Value
from cerebrum.workflows.brain.levels import brain_context, implicit_level, run_prompt
from cerebrum.workflows.brain.tasks import run_task
from cerebrum.workflows.cancellation import cancel_all
from cerebrum.workflows.context import Job
from cerebrum.workflows.errors import ContinueAsNew, FatalJobError
from cerebrum.workflows.gates.approval import confirm_budget
from cerebrum.workflows.pull_request import open_pull_request
from cerebrum.workflows.retrieval import retrieve_context
from cerebrum.workflows.workspace import open_workspace

_PLAN_ATTEMPTS = 3
_DIRECT = Task(id="answer", capability=None)


async def run_brain(job: Job, state: BrainState) -> Value:
    if state.ladder is None:
        await confirm_budget(job)
        if job.state.project and job.state.project.pull_request:
            await open_workspace(job, brain_context(job, "(workspace)"))
        state.ladder, state.tasks = await _route(job, state)
        await _bind(job, state)
    await _run_tasks(job, state)

    results = [state.results[task.id] for task in state.tasks]
    errors = [result.error for result in results if result.error]
    if len(errors) == len(results):
        first = next(r.error for r in results if r.error and r.status != "skipped")
        raise FatalJobError(first.code, " ".join(error.message for error in errors))
    await open_pull_request(job, brain_context(job, "(pull request)"))
    return await _reply(job, state, state.ladder)


async def _route(job: Job, state: BrainState) -> tuple[RouteChoice, list[Task]]:
    ctx = brain_context(job, "route")
    request = brain.BrainRequest(job=job.ref, registry=state.registry, prompt=job.state.prompt)
    with implicit_level(job, ctx, "route") as record:
        decided = await job.run(brain.DECIDE, request, ctx)
        ladder = decided.ladder
        ladder.route = "capability" if ladder.capability else None
        record.output = Value.of(ladder.model_dump())
    if name := ladder.capability:
        return ladder, [Task(id=name, capability=name, arguments=ladder.arguments)]

    tasks: list[Task] = []
    if decided.shortlist:
        reply = await run_prompt(job, "classify", replace(ctx, item=decided.shortlist))
        if isinstance(reply, Fault):
            ladder.warnings.append(f"The classifier failed: {reply.message}")
        elif not reply.ref and reply.data["route"] == "plan":
            tasks = await _plan(job, state, decided.shortlist)
    ladder.step, ladder.route = 3, "plan" if tasks else "direct"
    return ladder, tasks or [_DIRECT]


async def _plan(job: Job, state: BrainState, shortlist: Value) -> list[Task]:
    ctx = replace(brain_context(job, "plan"), item=shortlist)
    for _ in range(_PLAN_ATTEMPTS):
        reply = await run_prompt(job, "plan", ctx)
        if isinstance(reply, Value):
            request = brain.ReadPlanRequest(
                job=job.ref, registry=state.registry, prompt=job.state.prompt, reply=reply
            )
            checked = await job.run(brain.READ_PLAN, request, ctx, "check it")
            if not checked.problems:
                return checked.tasks
            why = "; ".join(checked.problems)
        elif reply.code == ErrorCode.UNUSABLE_REPLY:
            why = reply.message
        else:
            raise CerebrumError(reply.code, f"Level 'plan': {reply.message}")
        ctx = replace(ctx, feedback=f"The previous plan was not accepted: {why}")
    message = f"Nothing was run, as the planner gave no valid plan in {_PLAN_ATTEMPTS} attempts"
    error = Fault(code=ErrorCode.INVALID_PLAN, message=f"{message}: {why}")
    job.state.progress.records["plan"].fail("error", error)
    raise CerebrumError(error.code, error.message)


async def _bind(job: Job, state: BrainState) -> None:
    ctx, project = brain_context(job, "route"), job.state.project
    request = brain.BindRequest(
        job=job.ref,
        registry=state.registry,
        prompt=job.state.prompt,
        tasks=state.tasks,
        compute=job.state.compute,
    )
    state.bindings = (await job.run(brain.BIND, request, ctx, "find the targets")).bindings
    first, *others = state.bindings.values()
    if project and project.deploy and (others or not (first.sub_job or first.error)):
        # The sub-job deploys, as only it knows what was checked.
        message = "Nothing was run: only a request that one scenario meets can be deployed."
        raise CerebrumError(ErrorCode.DEPLOY_REFUSED, message)
    if any(binding.how == "model" for binding in state.bindings.values()):
        await retrieve_context(job, brain_context(job, "context"))


async def _run_tasks(job: Job, state: BrainState) -> None:
    """Run the tasks, starting each as soon as those that it depends on have ended."""
    running: dict[str, asyncio.Task[TaskResult]] = {}
    try:
        while len(state.results) < len(state.tasks):
            # Continue-as-new must wait for the running tasks, so no more are started.
            draining = not job.gates.open and workflow.info().is_continue_as_new_suggested()
            for task in () if draining else state.tasks:
                is_new = task.id not in state.results and task.id not in running
                if is_new and all(name in state.results for name in task.depends_on):
                    running[task.id] = asyncio.create_task(run_task(job, state, task))
            if not running:
                raise ContinueAsNew
            await workflow.wait(running.values(), return_when=asyncio.FIRST_COMPLETED)
            for name in [name for name, work in running.items() if work.done()]:
                state.results[name] = running.pop(name).result()
            job.reservations.check_overspend()
    finally:
        await cancel_all(running.values())


async def _reply(job: Job, state: BrainState, ladder: RouteChoice) -> Value:
    ctx = brain_context(job, "reply")
    request = brain.AssembleRequest(
        job=job.ref, ladder=ladder, tasks=state.tasks, results=state.results
    )
    if len(state.tasks) > 1:
        digest = await job.run(brain.DIGEST, request.model_copy(), ctx, "gather the results")
        reply = await run_prompt(job, "reply", replace(ctx, item=digest))
        request.wording = reply if isinstance(reply, Value) else None
    return await job.run(brain.ASSEMBLE, request, ctx, "assemble")
