"""Running one task of a `brain` job: its arguments, confirmation, target and verifiers."""

from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads.activities import brain, core
from cerebrum.payloads.activities.brain import PreparedTask
from cerebrum.payloads.events import ApprovalDecided
from cerebrum.payloads.job import Fault
from cerebrum.payloads.plan import PromptSpec
from cerebrum.payloads.state.brain import BrainState, SubJobBinding, Task, TaskResult
from cerebrum.payloads.state.levels import AttemptCounters, LevelOutcome, LevelRecord, rejection
from cerebrum.payloads.value import Value
from cerebrum.payloads.workspace import WorkingFiles
from cerebrum.policy import retries, tasks, verdicts
from cerebrum.spec.assertions import ASSERT
from cerebrum.spec.brain import RESULT_ASSERT
from cerebrum.spec.bundle import Rubric
from cerebrum.spec.names import JUDGE
from cerebrum.spec.scenario import VerifierUse, VerifyLevel
from cerebrum.workflows.brain.levels import (
    brain_context,
    find_level,
    implicit_level,
    run_prompt,
    was_reused,
)
from cerebrum.workflows.context import Job
from cerebrum.workflows.gates.approval import approve_tool, ask_user
from cerebrum.workflows.levels.llm import run_llm_level
from cerebrum.workflows.levels.results import AttemptOutput
from cerebrum.workflows.levels.sub_job import initial_state, run_sub_job
from cerebrum.workflows.levels.verifiers import verify

_MAX_ASKS = 3
_OPERATION = PromptSpec(template="{{ prompt }}?\n\n{{ item }}", reads=[])
_ASSERTION = PromptSpec(reads=[("output",)])
_BAD_RESULT = (ErrorCode.VERIFIER_FAILED, ErrorCode.UNUSABLE_REPLY, ErrorCode.REPLY_TRUNCATED)


async def run_task(job: Job, state: BrainState, task: Task) -> TaskResult:
    name = f"Step '{task.id}'" + f" ({task.capability})" * (task.capability not in (None, task.id))
    if failed := [other for other in task.depends_on if state.results[other].error]:
        error = Fault(
            code=ErrorCode.STEP_SKIPPED, message=f"{name} was skipped, as it needs '{failed[0]}'."
        )
        return TaskResult.of(LevelOutcome(status="skipped", reason="dependency", error=error))
    runner = _TaskRunner(job, state, task)
    record = await runner.run()
    if cause := record.outcome.error:
        error = Fault(code=cause.code, message=f"{name} failed: {cause.message}")
        result = TaskResult.of(record.outcome.model_copy(update={"error": error}))
    else:
        handed_off = state.bindings[task.id].how == "handoff"
        result = TaskResult(status="delivered" if handed_off else "succeeded", output=record.output)
    result.understood = runner.understood
    return result


class _TaskRunner:
    def __init__(self, job: Job, state: BrainState, task: Task) -> None:
        self._job, self._state, self._task = job, state, task
        self._binding, width = state.bindings[task.id], len(state.tasks)
        self._ctx = replace(brain_context(job, tasks.level_id(task)), nested=width > 1, width=width)
        self.understood: str | None = None

    async def run(self) -> LevelRecord:
        job, ctx, binding, capability = self._job, self._ctx, self._binding, self._task.capability
        kind = "capability" if capability else "llm"
        with suppress(CerebrumError), implicit_level(job, ctx, kind) as record:
            if binding.error:
                raise CerebrumError(binding.error.code, binding.error.message)
            prepared = await self._prepare()
            self.understood = prepared.understood
            if binding.confirm and not prepared.is_done:
                await self._confirm(prepared)
            await self._run_with_reuse(prepared, record)
        return record

    async def _confirm(self, prepared: PreparedTask) -> None:
        job, ctx = self._job, self._ctx
        level = self._level(metadata={"approver_role": prepared.approver_role})
        if job.ref.is_retry and job.plan.format >= 2:
            # Under another path the earlier job's approval is not found, so a person decides anew.
            ctx = replace(ctx, path=f"{ctx.path}/{job.ref.root_run}")
        if prepared.shown and prepared.understood:
            use = core.ToolUse(name=prepared.understood.removesuffix("."), arguments=prepared.shown)
            decided = await approve_tool(job, level, ctx, use, _OPERATION)
        else:
            shown = prepared.arguments if prepared.arguments.data else prepared.prompt
            use = core.ToolUse(name=str(self._task.capability), arguments=shown)
            decided = await approve_tool(job, level, ctx, use)
        if decided.decision != "approved":
            raise self._rejected(decided)

    async def _run_with_reuse(self, prepared: PreparedTask, record: LevelRecord) -> None:
        """Run the target. A retry runs a read again if the result that it reused is invalid."""
        first, may_repeat = self._ctx, not (self._binding.changes or self._binding.sub_job)
        attempts = count(2)
        while True:
            try:
                return await self._run_and_verify(prepared, record)
            except CerebrumError as error:
                ctx, is_call = self._ctx, self._binding.how != "model"
                path = f"{ctx.path}/{self._task.capability}" if is_call else ctx.path
                is_bad = may_repeat and error.code in _BAD_RESULT
                if not (is_bad and await was_reused(self._job, ctx, path)):
                    raise
            self._ctx = replace(first, path=f"{first.path}.{next(attempts)}")

    async def _run_and_verify(self, prepared: PreparedTask, record: LevelRecord) -> None:
        job, ctx = self._job, self._ctx
        (await self._run_target(prepared)).record_in(record, ctx.label)
        if self._binding.sub_job and record.output and job.outcome_of(record.output.verdict).failed:
            record.fail("verdict")
        level = self._level(verifiers=self._verifiers(prepared))
        for use in level.verifiers:
            if use.name in (ASSERT, RESULT_ASSERT) and job.plan.format >= 2:
                job.planned.wordings[f"{level.id}:{use.key}"] = _ASSERTION
                ctx = replace(ctx, item=prepared.arguments)
        reports = await verify(job, level, ctx, record.output)
        record.scores = verdicts.scores(reports)
        record.score = verdicts.weighted_score(level.verifiers, reports)
        if failures := retries.verifier_failures(level, reports):
            raise CerebrumError(failures[0].code, failures[0].message)

    def _level(self, **fields: Any) -> VerifyLevel:
        return VerifyLevel.model_construct(id=self._ctx.level_id, kind="verify", **fields)

    async def _prepare(self) -> PreparedTask:
        """Fill in the task's arguments: a model extracts missing ones, then a person is asked."""
        job, state, ctx, sub = self._job, self._state, self._ctx, self._binding.sub_job
        request = brain.PrepareRequest(
            job=job.ref,
            registry=state.registry,
            prompt=job.state.prompt,
            task=self._task,
            arguments=self._binding.arguments,
            inputs_schema=sub.plan.scenarios[sub.scenario].scenario.inputs if sub else None,
            inputs=job.state.inputs,
            earlier={name: state.results[name].output or Value() for name in self._task.depends_on},
            asker=state.asker,
            today=state.today,
            path=ctx.path,
            number=0,
            is_whole=len(state.tasks) == 1 and not state.left_out,
            synonyms=state.synonyms if self._binding.is_operation else {},
            routing_step=state.ladder.step if state.ladder else 2,
        )

        async def prepare() -> PreparedTask:
            request.number += 1
            return await job.run(brain.PREPARE, request.model_copy(deep=True), ctx, "arguments")

        prepared = await prepare()
        if prepared.extraction and (prepared.problems or request.routing_step != 1):
            indexes = (state.tasks.index(self._task),) if ctx.nested else ()
            inner = replace(
                ctx, item=prepared.extraction, indexes=indexes, counters=AttemptCounters(visits=1)
            )
            if isinstance(reply := await run_prompt(job, "arguments", inner), Value):
                request.extracted = reply
            if request.extracted or job.plan.format >= 2:
                prepared = await prepare()
        for _ in range(_MAX_ASKS):
            if not prepared.missing:
                break
            for name, question in prepared.missing.items():
                decided = await ask_user(job, ctx, Value.of({"question": question}))
                if decided.decision == "rejected":
                    raise self._rejected(decided)
                if decided.text:
                    request.answers[name] = decided.text
            prepared = await prepare()
        if prepared.problems:
            message = f"its arguments do not fit: {'; '.join(prepared.problems)}"
            raise CerebrumError(ErrorCode.INVALID_ARGUMENTS, message)
        return prepared

    async def _run_target(self, prepared: PreparedTask) -> AttemptOutput:
        job, ctx, binding, capability = self._job, self._ctx, self._binding, self._task.capability
        if binding.sub_job:
            return await self._run_sub_job(binding.sub_job, prepared)
        if binding.how == "model":
            job.planned.wordings[ctx.level_id] = job.planned.wordings["answer"]
            level = binding.level or find_level(job, "answer")
            level = level.model_copy(update={"id": ctx.level_id})
            return await run_llm_level(job, level, replace(ctx, item=prepared.prompt))
        assert capability is not None
        request = brain.TargetRequest(
            job=job.ref,
            registry=self._state.registry,
            prompt=prepared.prompt,
            capability=capability,
            level_id=ctx.level_id,
            path=f"{ctx.path}/{capability}",
            arguments=prepared.arguments,
            changes=binding.changes,
            asker=self._state.asker,
        )
        if binding.how == "handoff":
            result = await job.run(brain.HAND_OFF, request, ctx, "hand off")
        else:
            result = await job.run(brain.CALL, request, ctx, "run")
        return AttemptOutput(result.require().output)

    async def _run_sub_job(self, sub: SubJobBinding, prepared: PreparedTask) -> AttemptOutput:
        job, ctx, planned = self._job, self._ctx, sub.plan.scenarios[sub.scenario]
        rendered = core.RenderResult(prompt=prepared.prompt, inputs=prepared.arguments)
        project = job.state.project or sub.project
        if project is None or not (planned.needs_workspace or sub.project or project.deploy):
            ctx = replace(ctx, files=WorkingFiles())
            state = initial_state(job, planned.scenario, ctx, rendered)
            return (await run_sub_job(job, sub.plan, ctx, state))[0]
        # A job has one branch, so its sub-jobs run on it in turn, each continuing from the last.
        async with job.workspace_lock:
            state = initial_state(job, planned.scenario, ctx, rendered)
            if ctx.files.workspace is None:
                # A new project is given a name, so that a later job can continue it.
                name = project.name or (None if project.repo else job.ref.job_id)
                state.project = project.model_copy(update={"name": name})
            attempt, files = await run_sub_job(job, sub.plan, ctx, state)
            ctx.files.advance(files.workspace, files.authors)
            return attempt

    def _verifiers(self, prepared: PreparedTask) -> list[VerifierUse]:
        rubrics = self._job.planned.rubrics
        rubrics |= self._binding.rubrics
        uses = [
            use.model_copy(update={"id": f"criterion_{number}", "on_fail": None})
            for number, use in enumerate(prepared.checks, 1)
        ]
        if prepared.criteria:
            ref, name = f"{self._ctx.level_id} acceptance", "acceptance_criteria"
            lines = ["Score 1 only if the work meets every one of these, and otherwise 0:"]
            rubrics[ref] = Rubric(name=name, text="\n- ".join([*lines, *prepared.criteria]))
            uses.append(VerifierUse(name=JUDGE, id=name, params={"rubric_ref": ref}))
        return [*self._binding.verifiers, *uses]

    def _rejected(self, decided: ApprovalDecided) -> CerebrumError:
        error = rejection(self._ctx.label, decided.by, decided.comment)
        return CerebrumError(error.code, error.message)
