"""The workflow type `brain`: climb the ladder, run what it chose, and reply."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from temporalio import workflow

from cerebrum.errors import CerebrumError
from cerebrum.payloads import brain_steps as steps
from cerebrum.payloads.brain import BrainState, Ladder, Task, TaskResult
from cerebrum.payloads.job import Fault
from cerebrum.payloads.value import Value
from cerebrum.workflows.approval import confirm_budget
from cerebrum.workflows.brain_levels import consult, own_level, place_of
from cerebrum.workflows.brain_tasks import run_task
from cerebrum.workflows.context import Job
from cerebrum.workflows.endings import HandOver, JobEnd, out_of_money
from cerebrum.workflows.retrieval import retrieve_context
from cerebrum.workflows.tasks import stop

_PLAN_ATTEMPTS = 3
_DIRECT = Task(id="answer", capability=None)


async def think(job: Job, brain: BrainState) -> Value:
    if brain.ladder is None:
        if job.plan.needs_confirmation(job.state.budget):
            await confirm_budget(job)
        brain.ladder, brain.tasks = await _climb(job, brain)
        await _bind(job, brain)
    await _execute(job, brain)

    results = [brain.results[task.id] for task in brain.tasks]
    errors = [result.error for result in results if result.error]
    if len(errors) == len(results):
        first = next(r.error for r in results if r.error and r.status != "skipped")
        raise JobEnd(first.code, " ".join(error.message for error in errors))
    return await _reply(job, brain, brain.ladder)


async def _climb(job: Job, brain: BrainState) -> tuple[Ladder, list[Task]]:
    place = place_of(job, "route")
    request = steps.BrainRequest(job=job.ref, registry=brain.registry, prompt=job.state.prompt)
    with own_level(job, place, "route") as record:
        decided = await job.run(steps.DECIDE, request, place)
        ladder = decided.ladder
        ladder.route = "capability" if ladder.capability else None
        record.output = Value.of(ladder.model_dump())
    if name := ladder.capability:
        return ladder, [Task(id=name, capability=name, arguments=ladder.arguments)]

    tasks: list[Task] = []
    if decided.shortlist:
        said = await consult(job, "classify", replace(place, item=decided.shortlist))
        if isinstance(said, Fault):
            ladder.warnings.append(f"The classifier failed: {said.message}")
        elif not said.ref and said.data["route"] == "plan":
            tasks = await _plan(job, brain, decided.shortlist)
    ladder.step, ladder.route = 3, "plan" if tasks else "direct"
    return ladder, tasks or [_DIRECT]


async def _plan(job: Job, brain: BrainState, shortlist: Value) -> list[Task]:
    place = replace(place_of(job, "plan"), item=shortlist)
    for _ in range(_PLAN_ATTEMPTS):
        said = await consult(job, "plan", place)
        if isinstance(said, Value):
            request = steps.ReadPlanRequest(
                job=job.ref, registry=brain.registry, prompt=job.state.prompt, reply=said
            )
            read = await job.run(steps.READ_PLAN, request, place, "check it")
            if not read.problems:
                return read.tasks
            why = "; ".join(read.problems)
        elif said.code == "unusable_reply":
            why = said.message
        else:
            raise CerebrumError(said.code, f"Level 'plan': {said.message}")
        place = replace(place, feedback=f"The previous plan was not accepted: {why}")
    job.state.progress.records["plan"].verdict = "FAIL"
    message = f"Nothing was run, as the planner gave no valid plan in {_PLAN_ATTEMPTS} attempts"
    raise CerebrumError("invalid_plan", f"{message}: {why}")


async def _bind(job: Job, brain: BrainState) -> None:
    state = job.state
    request = steps.BindRequest(
        job=job.ref,
        registry=brain.registry,
        prompt=state.prompt,
        tasks=brain.tasks,
        compute=state.compute,
    )
    bound = await job.run(steps.BIND, request, place_of(job, "route"), "find the targets")
    brain.bindings = bound.bindings
    first, *others = brain.bindings.values()
    if state.project and state.project.deploy and (others or not (first.sub_job or first.error)):
        # The sub-job deploys, as only it knows what was checked.
        message = "Nothing was run: only a request that one scenario meets can be deployed."
        raise CerebrumError("deploy_refused", message)
    if any(binding.how == "model" for binding in brain.bindings.values()):
        await retrieve_context(job, place_of(job, "context"))


async def _execute(job: Job, brain: BrainState) -> None:
    """Each task starts as soon as those that it depends on have ended."""
    running: dict[str, asyncio.Task[TaskResult]] = {}
    on_files = asyncio.Lock()
    try:
        while len(brain.results) < len(brain.tasks):
            handing_over = not job.gates.open and workflow.info().is_continue_as_new_suggested()
            for task in () if handing_over else brain.tasks:
                fresh = task.id not in brain.results and task.id not in running
                if fresh and all(name in brain.results for name in task.depends_on):
                    running[task.id] = asyncio.create_task(run_task(job, brain, task, on_files))
            if not running:
                raise HandOver
            await workflow.wait(running.values(), return_when=asyncio.FIRST_COMPLETED)
            for name in [name for name, work in running.items() if work.done()]:
                brain.results[name] = running.pop(name).result()
            if not job.state.ledger.spent.within(job.purse.budget):
                raise out_of_money(job.state.ledger)  # A provider billed past its own cap.
    finally:
        await stop(running.values())


async def _reply(job: Job, brain: BrainState, ladder: Ladder) -> Value:
    place = place_of(job, "reply")
    request = steps.AssembleRequest(
        job=job.ref, ladder=ladder, tasks=brain.tasks, results=brain.results
    )
    if len(brain.tasks) > 1:
        digest = await job.run(steps.DIGEST, request.model_copy(), place, "gather the results")
        said = await consult(job, "reply", replace(place, item=digest))
        request.wording = said if isinstance(said, Value) else None
    return await job.run(steps.ASSEMBLE, request, place, "assemble")
