"""Reusing the levels that an earlier job finished, in a fork or a retry."""

from cerebrum.payloads.stages import Stage
from cerebrum.spec.scenario import Level
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.endings import FatalJobError


def reuse_stage(job: Job, level: Level, ctx: LevelContext) -> Stage | None:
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
    job.adopt([*stage.children, record])
    is_upgraded = stage.plan_format < 2 <= job.plan.format
    if is_upgraded and record.outcome.error is None and _hides_failure(job, level, stage):
        record.fail("verdict")
    if state.retry_of:  # A fork begins with the files of the last level that it reuses.
        ctx.files.advance(stage.files.workspace, stage.files.authors)
    state.progress.tallies[level.id] = stage.tally.model_copy(deep=True)
    job.emit(ctx, record.started_event(level.kind))
    job.emit(ctx, record.finished_event(reused=True))
    job.keep_stage(stage)
    return stage


def fork_diverged(job: Job, where: str) -> FatalJobError:
    fork = job.state.fork
    assert fork is not None
    what = f"The scenario now leads to {where} before '{fork.level}', unlike job '{fork.job_id}'."
    return FatalJobError("fork_refused", f"{what} Fork from an earlier level.")


def _hides_failure(job: Job, level: Level, stage: Stage) -> bool:
    """Whether plan format 1 passed an aggregator or a sub-job despite a FAIL inside it."""
    if level.kind == "aggregator" and level.fan_in.aggregator == "vote":
        winner = stage.record.output and stage.record.output.data
        return winner is False or (isinstance(winner, str) and job.outcome_of(winner).failed)
    return bool(stage.tally.failed_item) or any(child.outcome.failed for child in stage.children)
