"""The interpreter: runs a scenario's top-level levels one at a time, following their edges."""

from collections.abc import Iterable
from dataclasses import replace

from temporalio import workflow

from cerebrum import limits
from cerebrum.errors import ErrorCode
from cerebrum.payloads import events
from cerebrum.payloads.job import Fault
from cerebrum.payloads.state.levels import AttemptCounters, LevelRecord, StageRecord
from cerebrum.payloads.value import INLINE_BYTES, Value
from cerebrum.policy.opinions import of_reply
from cerebrum.policy.transitions import CHECKING_KINDS, Transitions
from cerebrum.spec.scenario import END, walk
from cerebrum.util.text import clip
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.deploy import deploy
from cerebrum.workflows.errors import ContinueAsNew, FatalJobError
from cerebrum.workflows.fork_reuse import fork_diverged, reuse_stage
from cerebrum.workflows.gates.approval import confirm_budget
from cerebrum.workflows.levels import prompts
from cerebrum.workflows.levels.runner import run_level
from cerebrum.workflows.pull_request import open_pull_request
from cerebrum.workflows.retrieval import retrieve_context
from cerebrum.workflows.workspace import open_workspace

# The levels' outputs share this much of the workflow's state; the rest go by reference.
_INLINE_SUM_BYTES = 2 * limits.MIB


async def interpret(job: Job) -> Value | None:
    """Run the job from its current state, and return its output."""
    progress = job.state.progress
    transitions = Transitions(job.scenario, progress)
    if not progress.tallies:
        if job.ref.parent_id is None:
            await confirm_budget(job)
        elif job.ref.is_trial and job.scenario.notify:
            job.note_simulated(None, "The scenario's `notify` was not sent.")
        await open_workspace(job, _context(job, transitions, "(workspace)"))
        await retrieve_context(job, _context(job, transitions, "context"))
        transitions.enter(job.scenario.levels[0].id)

    while progress.current != END:
        if workflow.info().is_continue_as_new_suggested():
            raise ContinueAsNew
        ctx = _context(job, transitions, progress.current)
        stage = reuse_stage(job, transitions.level, ctx) or await _run_stage(job, transitions, ctx)
        if stage.jump:
            transitions.jump(stage.jump.to, stage.jump.feedback, is_retry=stage.jump.is_retry)
        else:
            await _follow_edges(job, transitions, replace(ctx, budget=stage.budget), stage.record)

    if job.state.fork and job.state.reused is not None:
        raise fork_diverged(job, "its end")
    output = await _job_output(job, transitions)
    if job.state.turn and job.scenario.output is None:
        job.reply = await _sent_reply(job, transitions)
    elif job.ref.is_trial and job.scenario.output is None:
        # A write's response is simulated, so the output before the write is scored.
        output = await _sent_reply(job, transitions) or output
    await open_pull_request(job, _context(job, transitions, "(pull request)"))
    if job.state.project and job.state.project.deploy:
        await deploy(job, _context(job, transitions, "(deploy)"))
    return output


def _context(job: Job, transitions: Transitions, level_id: str) -> LevelContext:
    answer = next(transitions.previous(skipping=CHECKING_KINDS), None)
    inline_bytes = min(INLINE_BYTES, _INLINE_SUM_BYTES // len(job.scenario.levels))
    return LevelContext(
        level_id=level_id,
        path=job.ref.path + level_id,
        feedback=job.state.progress.feedback,
        last=next(transitions.previous(), None),
        subject=answer.output if answer else None,
        counters=job.state.progress.tallies.get(level_id) or AttemptCounters(),
        files=job.state.files,
        inline_bytes=inline_bytes if job.plan.format >= 2 else INLINE_BYTES,
    )


async def _run_stage(job: Job, transitions: Transitions, ctx: LevelContext) -> StageRecord:
    """Run the current level and store its stage. A failure that nothing handles ends the job."""
    level, records = transitions.level, job.state.progress.records
    result = await run_level(job, level, ctx, transitions)
    outcome = result.record.outcome
    if outcome.skipped and job.state.progress.is_escalation:
        # Going on would let the failed work pass as if it had been put right.
        message = f"A failure escalated to '{level.id}', whose `when` is false. {ctx.feedback}"
        raise FatalJobError(ErrorCode.ESCALATION_EXHAUSTED, message)
    # A jump handles the failure elsewhere, and so may an edge that tests for a rejection.
    error = None if result.jump or outcome.reason == "rejected" else outcome.error
    if error and result.on_fail == "continue":
        message = f"The job went on after a failure. {clip(error.message, 1_000)}"
        code = (
            ErrorCode.CHILDREN_FAILED
            if error.code == ErrorCode.CHILDREN_FAILED
            else ErrorCode.LEVEL_FAILED
        )
        result.record.warnings.append(Fault(code=code, message=message))
        error = error if error.code == ErrorCode.REJECTED else None
    stage = StageRecord(
        number=job.state.stages,
        plan_format=job.plan.format,
        digest=job.planned.digests[level.id],
        record=result.record,
        children=[records[c.id] for c in walk(getattr(level, "fan_out", ())) if c.id in records],
        tally=AttemptCounters(**dict(ctx.counters)),
        files=ctx.files.model_copy(),
        jump=result.jump,
        budget=job.budget_at(ctx),
    )
    if not error:
        job.store_stage(stage)
    job.reservations.check_overspend()
    if error:
        raise FatalJobError.of(error)
    return stage


async def _follow_edges(
    job: Job, transitions: Transitions, ctx: LevelContext, record: LevelRecord
) -> None:
    rejected = record.outcome.reason == "rejected"
    edges = transitions.open_edges(rejected=rejected)
    taken = None
    if edges:
        conditions = [edge.when or "true" for _, edge in edges]
        result = await prompts.look_up(job, replace(ctx, last=record), conditions=conditions)
        taken = next((edge for edge, true in zip(edges, result.truths, strict=True) if true), None)
    if taken:
        edge = taken[1]
        job.recorder.emit(events.EdgeTaken(source=record.id, to=edge.to, when=edge.when), record.id)
    elif rejected and record.outcome.error:
        raise FatalJobError.of(record.outcome.error)
    transitions.leave(taken)


async def _sent_reply(job: Job, transitions: Transitions) -> Value | None:
    """Return a turn's reply, if a later `verify`, write or `wait` gave the job's output."""
    records, passed_over, was_stopped = list(transitions.previous()), False, False
    for position, record in enumerate(records):
        level = transitions.level_named(record.id)
        is_write = (level.kind == "http" and level.is_write) or level.id in job.simulated.values()
        # A failure after a write that went through does not take the reply back.
        was_stopped = record.outcome.error is not None or (was_stopped and not is_write)
        if is_write or level.kind in ("wait", "verify"):
            passed_over = True
        elif level.kind != "human_approval" or level.form:
            if not passed_over:
                break
            if was_stopped:
                return Value.of(None)
            return await _latest_output(job, transitions, records[position:])
    return None


async def _job_output(job: Job, transitions: Transitions) -> Value | None:
    if (paths := job.scenario.output) is not None:
        return await _output_at(job, transitions, paths)
    return await _latest_output(job, transitions, transitions.previous())


async def _latest_output(
    job: Job, transitions: Transitions, records: Iterable[LevelRecord]
) -> Value | None:
    for record in records:
        level = transitions.level_named(record.id)
        if level.kind != "human_approval":
            if record.output:
                return record.output
        # What a person has edited must replace the draft.
        elif level.form and record.decision != "rejected":
            return await _output_at(job, transitions, f"levels['{record.id}'].output.values")
    return None


async def _output_at(
    job: Job, transitions: Transitions, paths: str | dict[str, str]
) -> Value | None:
    ctx = _context(job, transitions, "output")
    if whole := job.scope(ctx).whole_output(paths):
        return whole
    if isinstance(paths, str) and job.scope(ctx).is_skipped(paths):
        return None
    value = (await prompts.look_up(job, ctx, paths=paths)).value
    if value is None:
        message = f"The scenario's output is `{paths}`, which has no value."
        raise FatalJobError(ErrorCode.OUTPUT_MISSING, message)
    if job.ref.parent_id and not (value.parsed or value.ref):
        return value.with_opinion(of_reply(value.data))  # Such as one reply out of a list.
    return value
