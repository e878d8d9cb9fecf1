"""Choosing a `brain` job's tasks: one capability, a plan or a direct answer."""

from dataclasses import replace

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads.activities import brain
from cerebrum.payloads.job import Fault
from cerebrum.payloads.state.brain import BrainState, RouteChoice, Task
from cerebrum.payloads.value import Value
from cerebrum.workflows.brain.levels import brain_context, implicit_level, run_prompt, was_reused
from cerebrum.workflows.context import Job
from cerebrum.workflows.retrieval import retrieve_context

_PLAN_ATTEMPTS = 3
_NEAREST = 3
_DIRECT = Task(id="answer", capability=None)


async def choose_tasks(job: Job, state: BrainState) -> RouteChoice:
    """Put the tasks and their bindings in the state, and return how they were chosen."""
    ctx = brain_context(job, "route")
    request = brain.BrainRequest(job=job.ref, registry=state.registry, prompt=job.state.prompt)
    with implicit_level(job, ctx, "route") as record:
        decided = await job.run(brain.DECIDE, request, ctx)
        choice, state.today = decided.ladder, decided.today
        choice.route = "capability" if choice.capability else None
        record.output = Value.of(choice.model_dump())
    if retrieves_first := job.plan.format >= 2 and not choice.capability:
        await retrieve_context(job, brain_context(job, "context"))
    if name := choice.capability:
        state.tasks = [Task(id=name, capability=name, arguments=choice.arguments)]
    else:
        plan = decided.earlier_plan or await _classify_and_plan(job, decided, state)
        if not plan.tasks and (plan.left_out or not _may_answer(job, decided)):
            raise _unsupported(choice)
        choice.step, choice.route = 3, "plan" if plan.tasks else "direct"
        state.tasks, state.left_out = plan.tasks or [_DIRECT], plan.left_out
    await _bind(job, state)
    bindings = state.bindings.values()
    if decided.asks_for_action and all(b.is_operation and not b.changes for b in bindings):
        raise _unsupported(choice)  # A list of things is no answer to "delete them".
    if choice.route == "plan" and job.plan.format >= 2:
        for binding in bindings:
            # The step may have come from text in a document or in an earlier result.
            binding.confirm |= binding.changes and (
                binding.is_operation or bool(job.state.passages)
            )
    if not retrieves_first and any(binding.how == "model" for binding in bindings):
        await retrieve_context(job, brain_context(job, "context"))
    return choice


def _may_answer(job: Job, decided: brain.DecideResult) -> bool:
    """Whether a model may answer directly. About Cerebrum, it needs a retrieved passage."""
    found = job.state.passages
    has_hits = found is not None and bool(found.ref or any(not p["standing"] for p in found.data))
    return not decided.asks_for_action and (has_hits or not decided.is_about_cerebrum)


async def _classify_and_plan(
    job: Job, decided: brain.DecideResult, state: BrainState
) -> brain.ReadPlanResult:
    if decided.shortlist:
        ctx = replace(brain_context(job, "route"), item=decided.shortlist)
        reply = await run_prompt(job, "classify", ctx)
        if isinstance(reply, Fault):
            decided.ladder.warnings.append(f"The classifier failed: {reply.message}")
        elif not reply.ref and reply.data["route"] == "plan":
            return await _plan(job, state, decided.shortlist)
        elif not reply.ref and reply.data["route"] == "unsupported":
            raise _unsupported(decided.ladder)
    return brain.ReadPlanResult()


async def _plan(job: Job, state: BrainState, shortlist: Value) -> brain.ReadPlanResult:
    ctx, attempts = replace(brain_context(job, "plan"), item=shortlist), 0
    while attempts < _PLAN_ATTEMPTS:
        reply = await run_prompt(job, "plan", ctx)
        if isinstance(reply, Value):
            request = brain.ReadPlanRequest(
                job=job.ref, registry=state.registry, prompt=job.state.prompt, reply=reply
            )
            checked = await job.run(brain.READ_PLAN, request, ctx, "check it")
            if not checked.problems:
                return checked
            why = "; ".join(checked.problems)
        elif reply.code == ErrorCode.UNUSABLE_REPLY:
            why = reply.message
        else:
            raise CerebrumError(reply.code, f"Level 'plan': {reply.message}")
        attempts += not await was_reused(job, ctx, f"{ctx.path}/plan.1.{ctx.counters.attempts}")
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


def _unsupported(choice: RouteChoice) -> CerebrumError:
    is_far = choice.threshold is not None and choice.score < choice.threshold
    nearest = "" if is_far else ", ".join(choice.candidates[:_NEAREST])
    parts = [
        "The Brain cannot do that, and did nothing.",
        *([choice.reason] if choice.reason and not choice.error else []),
        *([f"See also {nearest}."] if nearest else []),
        *choice.warnings,
        *([choice.error.message] if choice.error else []),
        "`cerebrum capabilities` lists them all.",
    ]
    return CerebrumError(ErrorCode.UNSUPPORTED_REQUEST, " ".join(parts))
