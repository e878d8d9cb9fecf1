"""One task of a `brain` job: its arguments, its confirmation, its target and its validators."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from cerebrum.errors import CerebrumError
from cerebrum.payloads import brain_steps
from cerebrum.payloads.brain import Binding, BrainState, Task, TaskResult
from cerebrum.payloads.events import ApprovalDecided
from cerebrum.payloads.job import Fault
from cerebrum.payloads.stages import LevelOutcome, LevelRecord, Tally, rejection
from cerebrum.payloads.steps import ToolUse
from cerebrum.payloads.value import Value
from cerebrum.policy import conflicts, tasks, verdicts
from cerebrum.spec.bundle import Rubric
from cerebrum.spec.names import JUDGE
from cerebrum.spec.scenario import VerifierUse, VerifyLevel
from cerebrum.workflows.approval import approve_tool, ask_user
from cerebrum.workflows.brain_levels import brain_context, implicit_level, run_brain_level
from cerebrum.workflows.brain_targets import run_target
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.verifying import verify

_MAX_ASKS = 3


async def run_task(
    job: Job, state: BrainState, task: Task, workspace_lock: asyncio.Lock
) -> TaskResult:
    name = f"Step '{task.id}'" + f" ({task.capability})" * (task.capability not in (None, task.id))
    if failed := [other for other in task.depends_on if state.results[other].error]:
        message = f"{name} was skipped, as it needs '{failed[0]}'."
        error = Fault(code="step_skipped", message=message)
        return TaskResult.of(LevelOutcome(status="skipped", reason="dependency", error=error))
    binding, width = state.bindings[task.id], len(state.tasks)
    ctx = replace(brain_context(job, tasks.level_id(task)), nested=width > 1, width=width)
    kind = "capability" if task.capability else "llm"
    with suppress(CerebrumError), implicit_level(job, ctx, kind) as record:
        if binding.error:
            raise CerebrumError(binding.error.code, binding.error.message)
        level = VerifyLevel.model_construct(id=ctx.level_id, kind="verify")
        prepared = await _prepare(job, state, task, ctx)
        if binding.confirm:
            await _confirm(job, task, level, ctx, prepared)
        attempt = await run_target(job, state, task, ctx, prepared, workspace_lock)
        attempt.record_in(record, ctx.label)
        if binding.sub_job and record.output and job.outcome_of(record.output.verdict).failed:
            record.fail("verdict")
        uses = _verifiers(job, binding, ctx, prepared)
        await _validate(job, level.model_copy(update={"verifiers": uses}), ctx, record)
    if cause := record.outcome.error:
        error = Fault(code=cause.code, message=f"{name} failed: {cause.message}")
        return TaskResult.of(record.outcome.model_copy(update={"error": error}))
    handed_off = binding.how == "handoff"
    return TaskResult(status="delivered" if handed_off else "succeeded", output=record.output)


async def _prepare(
    job: Job, state: BrainState, task: Task, ctx: LevelContext
) -> brain_steps.Prepared:
    """Fill in the task's arguments: a model extracts missing ones, then a person is asked."""
    binding = state.bindings[task.id]
    sub = binding.sub_job
    request = brain_steps.PrepareRequest(
        job=job.ref,
        registry=state.registry,
        prompt=job.state.prompt,
        task=task,
        arguments=binding.arguments,
        inputs_schema=sub.plan.scenarios[sub.scenario].scenario.inputs if sub else None,
        inputs=job.state.inputs,
        earlier={name: state.results[name].output or Value() for name in task.depends_on},
    )

    async def prepare() -> brain_steps.Prepared:
        return await job.run(brain_steps.PREPARE, request.model_copy(deep=True), ctx, "arguments")

    prepared = await prepare()
    by_pattern = state.ladder is not None and state.ladder.step == 1
    if prepared.extraction and (prepared.problems or not by_pattern):
        indexes = (state.tasks.index(task),) if ctx.nested else ()
        extract_ctx = replace(
            ctx, item=prepared.extraction, indexes=indexes, counters=Tally(visits=1)
        )
        if isinstance(reply := await run_brain_level(job, "arguments", extract_ctx), Value):
            request.extracted = reply
            prepared = await prepare()
    for _ in range(_MAX_ASKS):
        if not prepared.missing:
            break
        for name, question in prepared.missing.items():
            decided = await ask_user(job, ctx, Value.of({"question": question}))
            if decided.decision == "rejected":
                raise _rejected(ctx, decided)
            if decided.text:
                request.answers[name] = decided.text
        prepared = await prepare()
    if prepared.problems:
        message = f"its arguments do not fit: {'; '.join(prepared.problems)}"
        raise CerebrumError("invalid_arguments", message)
    return prepared


async def _confirm(
    job: Job, task: Task, level: VerifyLevel, ctx: LevelContext, prepared: brain_steps.Prepared
) -> None:
    shown = prepared.arguments if prepared.arguments.data else prepared.prompt
    use = ToolUse(name=str(task.capability), arguments=shown)
    if (decided := await approve_tool(job, level, ctx, use)).decision != "approved":
        raise _rejected(ctx, decided)


def _rejected(ctx: LevelContext, decided: ApprovalDecided) -> CerebrumError:
    return CerebrumError("rejected", rejection(ctx.label, decided.by, decided.comment).message)


def _verifiers(
    job: Job, binding: Binding, ctx: LevelContext, prepared: brain_steps.Prepared
) -> list[VerifierUse]:
    job.planned.rubrics |= binding.rubrics
    uses = [
        use.model_copy(update={"id": f"criterion_{number}", "on_fail": None})
        for number, use in enumerate(prepared.checks, 1)
    ]
    if prepared.criteria:
        ref = f"{ctx.level_id} acceptance"
        lines = ["Score 1 only if the work meets every one of these, and otherwise 0:"]
        text = "\n- ".join([*lines, *prepared.criteria])
        job.planned.rubrics[ref] = Rubric(name="acceptance_criteria", text=text)
        uses.append(VerifierUse(name=JUDGE, id="acceptance_criteria", params={"rubric_ref": ref}))
    return [*binding.verifiers, *uses]


async def _validate(job: Job, level: VerifyLevel, ctx: LevelContext, record: LevelRecord) -> None:
    """Run the task's verifiers. A failure never reruns the target, which may have had effects."""
    reports = await verify(job, level, ctx, record.output)
    record.scores = verdicts.scores(reports)
    record.score = verdicts.weighted_score(level.verifiers, reports)
    if failures := conflicts.verifier_failures(level, reports):
        raise CerebrumError(failures[0].code, failures[0].message)
