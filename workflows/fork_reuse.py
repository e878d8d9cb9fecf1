"""Reusing an earlier job's work in a fork or a retry, and deciding what a retry runs again."""

from dataclasses import replace

from cerebrum.errors import ErrorCode
from cerebrum.payloads.activities import core, job_retry
from cerebrum.payloads.state.levels import StageRecord
from cerebrum.policy.retries import NO_OUTPUT, AttemptFailure
from cerebrum.spec.scenario import Level
from cerebrum.util.text import clip
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.errors import FatalJobError
from cerebrum.workflows.gates.approval import ask_confirmation
from cerebrum.workflows.gates.gate_context import CONFIRM_REPEAT

_BAD_ANSWER_CODES = (
    ErrorCode.UNUSABLE_REPLY,
    ErrorCode.VERIFIER_FAILED,
    ErrorCode.MAX_TURNS,
    ErrorCode.REPLY_TRUNCATED,
    ErrorCode.LEVEL_TIMEOUT,
)
# A sub-job's levels have had their own new attempts, which cannot fix these errors.
_SUB_JOB_CODES = (ErrorCode.EDGE_TO_FAIL, ErrorCode.NO_EDGE_MATCHED)


def reuse_stage(job: Job, level: Level, ctx: LevelContext) -> StageRecord | None:
    """Adopt the earlier job's stage for this level. Return None if the level must run."""
    state = job.state
    is_next = bool(state.reused and state.reused[0].record.id == level.id)
    at_fork = state.fork and level.id == state.fork.level and not state.reused
    if at_fork or (state.retry_of and not is_next):
        state.reused = None
    if state.reused is None:
        return None
    if not is_next:
        raise fork_diverged(job, f"level '{level.id}'")

    stage = state.reused.pop(0)
    record = stage.record
    if record.outcome.skipped:
        state.progress.forget_children(level)
    job.adopt([*stage.children, record])
    is_upgraded = stage.plan_format < 2 <= job.plan.format
    if is_upgraded and record.outcome.error is None and _hides_failure(job, level, stage):
        record.fail("verdict")
    if state.retry_of:  # A fork begins with the files of the last level that it reuses.
        ctx.files.advance(stage.files.workspace, stage.files.authors)
        ctx.files.checks = dict(stage.files.checks)
    state.progress.tallies[level.id] = stage.tally.model_copy(deep=True)
    if not record.outcome.skipped:
        job.emit(ctx, record.started_event(level.kind))
    job.emit(ctx, record.finished_event(reused=True))
    job.store_stage(stage)
    return stage


def fork_diverged(job: Job, where: str) -> FatalJobError:
    fork = job.state.fork
    assert fork is not None
    what = f"The scenario now leads to {where} before '{fork.level}', unlike job '{fork.job_id}'."
    return FatalJobError(ErrorCode.FORK_REFUSED, f"{what} Fork from an earlier level.")


def _hides_failure(job: Job, level: Level, stage: StageRecord) -> bool:
    """Whether plan format 1 passed an aggregator or a sub-job despite a FAIL inside it."""
    if level.kind == "aggregator" and level.fan_in.aggregator == "vote":
        winner = stage.record.output and stage.record.output.data
        return winner is False or (isinstance(winner, str) and job.outcome_of(winner).failed)
    return bool(stage.tally.failed_item) or any(child.outcome.failed for child in stage.children)


async def gets_new_attempts(
    job: Job, level: Level, ctx: LevelContext, failure: AttemptFailure, attempt: str
) -> bool:
    """Whether a final failure came only from answers reused from the earlier job.

    `attempt` is the path of the attempt whose answer failed. If it had outside effects, or may have
    had, a person must agree.
    """
    if failure.code == ErrorCode.OUTCOME_UNKNOWN:
        is_fixable = level.kind in ("tool", "http")
    elif level.kind in ("scenario", "aggregator") and failure.conflict == NO_OUTPUT:
        is_fixable = level.kind == "scenario" and failure.code in _SUB_JOB_CODES
    else:
        is_fixable = failure.code in _BAD_ANSWER_CODES
    if not is_fixable:
        return False
    request = core.JournalRequest(job=job.ref, path=attempt)
    reuse = await job.run(job_retry.CHECK_REUSE, request, ctx, "was it reused?")
    if not (reuse.all_reused and reuse.effects):
        return reuse.all_reused
    question = (
        f"Level '{ctx.label}' failed in the earlier job: {clip(failure.message, 2_000)}\n\n"
        f"Running it again may repeat its call of {', '.join(reuse.effects)}. Run it again?"
    )
    decided = await ask_confirmation(job, replace(ctx, path=attempt), CONFIRM_REPEAT, question)
    is_approved = decided.decision == "approved"
    ctx.counters.may_repeat = is_approved and attempt.startswith(f"{ctx.path}.")
    return is_approved
