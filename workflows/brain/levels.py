"""Running the Brain's work as levels, so that it appears in the job's events and result."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads.activities import core, job_retry
from cerebrum.payloads.job import Fault
from cerebrum.payloads.state.levels import AttemptCounters, LevelRecord
from cerebrum.payloads.value import PASS, Value
from cerebrum.spec.scenario import LlmLevel
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.levels.runner import run_level


def brain_context(job: Job, level_id: str) -> LevelContext:
    job.state.progress.current = level_id
    path = job.ref.path + level_id
    return LevelContext(level_id, path, AttemptCounters(visits=1), job.state.files)


def find_level(job: Job, level_id: str) -> LlmLevel:
    level = next(level for level in job.scenario.levels if level.id == level_id)
    assert isinstance(level, LlmLevel)
    return level


async def run_prompt(job: Job, level_id: str, ctx: LevelContext) -> Value | Fault:
    """Run one of the Brain's own `llm` levels, and return its output or its error."""
    job.state.progress.current = level_id
    ctx = replace(ctx, level_id=level_id, path=f"{ctx.path}/{level_id}")
    result = await run_level(job, find_level(job, level_id), ctx)
    if result.cause:
        return Fault(code=result.cause.code, message=result.cause.message)
    assert result.record.output is not None
    return result.record.output


async def was_reused(job: Job, ctx: LevelContext, path: str) -> bool:
    """Whether every result under the path was reused from the job that this one retries."""
    if not job.ref.is_retry or job.plan.format < 2:
        return False
    request = core.JournalRequest(job=job.ref, path=path)
    return (await job.run(job_retry.CHECK_REUSE, request, ctx, "was it reused?")).all_reused


@contextmanager
def implicit_level(job: Job, ctx: LevelContext, kind: str) -> Iterator[LevelRecord]:
    """Record the block as a level that no scenario lists. It passes unless the block raises."""
    record = LevelRecord(id=ctx.level_id, verdict=PASS, attempts=1, visits=1)
    job.emit(ctx, record.started_event(kind))
    try:
        yield record
    except CerebrumError as error:
        fault = Fault(code=error.code, message=error.message)
        record.fail("rejected" if error.code == ErrorCode.REJECTED else "error", fault)
        _finish(job, ctx, record)
        raise
    _finish(job, ctx, record)


def _finish(job: Job, ctx: LevelContext, record: LevelRecord) -> None:
    job.state.progress.records[record.id] = record
    job.emit(ctx, record.finished_event(record.outcome.error))
