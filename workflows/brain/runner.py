"""The `brain` workflow type: route the request, run the chosen tasks, and reply."""

import asyncio
from dataclasses import replace

from temporalio import workflow

from cerebrum.errors import ErrorCode
from cerebrum.payloads.activities import brain
from cerebrum.payloads.asker import ASKER_MEMO, NO_RIGHTS, OPERATOR, Asker
from cerebrum.payloads.job import Fault
from cerebrum.payloads.memo import STARTED_BY_MEMO
from cerebrum.payloads.state.brain import BrainState, RouteChoice, TaskResult
from cerebrum.payloads.value import Value
from cerebrum.workflows.brain.choice import choose_tasks
from cerebrum.workflows.brain.levels import brain_context, run_prompt
from cerebrum.workflows.brain.tasks import run_task
from cerebrum.workflows.cancellation import cancel_all
from cerebrum.workflows.context import Job
from cerebrum.workflows.errors import ContinueAsNew, FatalJobError
from cerebrum.workflows.gates.approval import confirm_budget
from cerebrum.workflows.pull_request import open_pull_request
from cerebrum.workflows.workspace import open_workspace


async def run_brain(job: Job, state: BrainState) -> Value:
    if state.ladder is None:
        state.asker = _asker()
        await confirm_budget(job)
        if job.state.project and job.state.project.pull_request:
            await open_workspace(job, brain_context(job, "(workspace)"))
        state.ladder = await choose_tasks(job, state)
    await _run_tasks(job, state)

    results = [state.results[task.id] for task in state.tasks]
    errors = [result.error for result in results if result.error]
    if len(errors) == len(results):
        first = next(r.error for r in results if r.error and r.status != "skipped")
        raise FatalJobError(first.code, " ".join(error.message for error in errors))
    if job.plan.format >= 2:
        # A job that succeeded with warnings can be retried.
        warnings = [Fault(code=ErrorCode.LEVEL_FAILED, message=error.message) for error in errors]
        if state.left_out:
            message = brain.not_done_message(state.left_out)
            warnings.append(Fault(code=ErrorCode.UNSUPPORTED_REQUEST, message=message))
        job.state.progress.records["route"].warnings = warnings
    await open_pull_request(job, brain_context(job, "(pull request)"))
    return await _reply(job, state, state.ladder)


def _asker() -> Asker:
    """Cerebrum's client always sets the memo. Whoever starts a job in Temporal is an operator."""
    unset = NO_RIGHTS if workflow.info().parent else OPERATOR
    name = workflow.memo_value(STARTED_BY_MEMO, None)
    asker = Asker.model_validate(workflow.memo_value(ASKER_MEMO, unset))
    return asker.model_copy(update={"name": name if isinstance(name, str) else None})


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


async def _reply(job: Job, state: BrainState, choice: RouteChoice) -> Value:
    ctx = brain_context(job, "reply")
    request = brain.AssembleRequest(
        job=job.ref,
        ladder=choice,
        tasks=state.tasks,
        results=state.results,
        left_out=state.left_out,
    )
    if len(state.tasks) > 1:
        digest = await job.run(brain.DIGEST, request.model_copy(), ctx, "gather the results")
        reply = await run_prompt(job, "reply", replace(ctx, item=digest))
        request.wording = reply if isinstance(reply, Value) else None
    return await job.run(brain.ASSEMBLE, request, ctx, "assemble")
