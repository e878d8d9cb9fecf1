"""One task of a `brain` job: its arguments, its confirmation, its target and its validators."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from cerebrum.errors import CerebrumError
from cerebrum.payloads import brain_steps as steps
from cerebrum.payloads.brain import Binding, BrainState, Task, TaskResult
from cerebrum.payloads.job import Fault
from cerebrum.payloads.scope import LevelRecord
from cerebrum.payloads.steps import ToolUse
from cerebrum.payloads.value import Value
from cerebrum.policy import conflicts, tasks, verdicts
from cerebrum.spec.bundle import Rubric
from cerebrum.spec.names import JUDGE
from cerebrum.spec.scenario import VerifierUse, VerifyLevel
from cerebrum.workflows.approval import approve_tool, ask_user, rejection
from cerebrum.workflows.brain_levels import consult, own_level, place_of
from cerebrum.workflows.brain_targets import produce
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.verifying import verify

_TIMES_ASKED = 3


async def run_task(job: Job, brain: BrainState, task: Task, on_files: asyncio.Lock) -> TaskResult:
    name = f"Step '{task.id}'" + f" ({task.capability})" * (task.capability not in (None, task.id))
    if failed := [other for other in task.depends_on if brain.results[other].error]:
        message = f"{name} was skipped, as it needs '{failed[0]}'."
        return TaskResult(status="skipped", error=Fault(code="step_skipped", message=message))
    binding, width = brain.bindings[task.id], len(brain.tasks)
    place = replace(place_of(job, tasks.level_id(task)), nested=width > 1, width=width)
    try:
        with own_level(job, place, "capability" if task.capability else "llm") as record:
            if binding.error:
                raise CerebrumError(binding.error.code, binding.error.message)
            level = VerifyLevel.model_construct(id=place.level_id, kind="verify")
            prepared = await _prepare(job, brain, task, level, place)
            if binding.confirm:
                await _confirm(job, task, level, place, prepared)
            (await produce(job, brain, task, place, prepared, on_files)).record_in(record)
            if binding.sub_job and record.output and job.fails(record.output.verdict):
                record.verdict = verdicts.FAIL
            uses = _verifiers(job, binding, place, prepared)
            await _validate(job, level.model_copy(update={"verifiers": uses}), place, record)
    except CerebrumError as error:
        fault = Fault(code=error.code, message=f"{name} failed: {error.message}")
        return TaskResult(status="rejected" if error.code == "rejected" else "failed", error=fault)
    handed_off = binding.how == "handoff"
    return TaskResult(status="delivered" if handed_off else "succeeded", output=record.output)


async def _prepare(
    job: Job, brain: BrainState, task: Task, level: VerifyLevel, place: Place
) -> steps.Prepared:
    """What is not given is looked for by a model, and then asked of a person."""
    binding = brain.bindings[task.id]
    sub = binding.sub_job
    request = steps.PrepareRequest(
        job=job.ref,
        registry=brain.registry,
        prompt=job.state.prompt,
        task=task,
        arguments=binding.arguments,
        inputs_schema=sub.plan.scenarios[sub.scenario].scenario.inputs if sub else None,
        inputs=job.state.inputs,
        earlier={name: brain.results[name].output or Value() for name in task.depends_on},
    )

    async def again() -> steps.Prepared:
        return await job.run(steps.PREPARE, request.model_copy(deep=True), place, "arguments")

    prepared = await again()
    by_pattern = brain.ladder is not None and brain.ladder.step == 1
    if prepared.extraction and (prepared.problems or not by_pattern):
        indexes = (brain.tasks.index(task),) if place.nested else ()
        own = replace(
            place, item=prepared.extraction, indexes=indexes, tally=conflicts.Tally(visits=1)
        )
        if isinstance(said := await consult(job, "arguments", own), Value):
            request.extracted = said
            prepared = await again()
    for _ in range(_TIMES_ASKED):
        if not prepared.missing:
            break
        for name, question in prepared.missing.items():
            asked = await ask_user(job, level, place, Value.of({"question": question}))
            if asked.decision == "rejected":
                raise CerebrumError("rejected", rejection(place.label, asked.output).message)
            if asked.output and (text := asked.output.data["text"]):
                request.answers[name] = text
        prepared = await again()
    if prepared.problems:
        message = f"its arguments do not fit: {'; '.join(prepared.problems)}"
        raise CerebrumError("invalid_arguments", message)
    return prepared


async def _confirm(
    job: Job, task: Task, level: VerifyLevel, place: Place, prepared: steps.Prepared
) -> None:
    shown = prepared.arguments if prepared.arguments.data else prepared.prompt
    asked = await approve_tool(
        job, level, place, ToolUse(name=str(task.capability), arguments=shown)
    )
    if asked.decision != "approved":
        raise CerebrumError("rejected", rejection(place.label, asked.output).message)


def _verifiers(
    job: Job, binding: Binding, place: Place, prepared: steps.Prepared
) -> list[VerifierUse]:
    job.planned.rubrics |= binding.rubrics
    uses = [
        use.model_copy(update={"id": f"criterion_{number}", "on_fail": None})
        for number, use in enumerate(prepared.checks, 1)
    ]
    if prepared.criteria:
        ref = f"{place.level_id} acceptance"
        lines = ["Score 1 only if the work meets every one of these, and otherwise 0:"]
        text = "\n- ".join([*lines, *prepared.criteria])
        job.planned.rubrics[ref] = Rubric(name="acceptance_criteria", text=text)
        uses.append(VerifierUse(name=JUDGE, id="acceptance_criteria", params={"rubric_ref": ref}))
    return [*binding.verifiers, *uses]


async def _validate(job: Job, level: VerifyLevel, place: Place, record: LevelRecord) -> None:
    """A failure never runs the target again: it may have changed something."""
    reports = verdicts.without_empty_pass(await verify(job, level, place, record.output))
    record.scores = verdicts.scores(reports)
    record.score = verdicts.weighted_score(level.verifiers, reports)
    if failures := conflicts.verifier_failures(level, reports):
        raise CerebrumError(failures[0].code, failures[0].message)
