"""A top-level level's turn: run it, or in a fork or a retry take it as the earlier job left it."""

from __future__ import annotations

from cerebrum.payloads import events
from cerebrum.payloads.job import Fault
from cerebrum.payloads.stages import Jump, Stage
from cerebrum.policy import conflicts
from cerebrum.policy.fan_in import CHILDREN_FAILED
from cerebrum.policy.progress import Route
from cerebrum.policy.verdicts import FAIL
from cerebrum.spec.scenario import Level, walk
from cerebrum.text import clip
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.endings import JobEnd, out_of_money
from cerebrum.workflows.level import finished, run_level


async def take_turn(job: Job, route: Route, place: Place) -> Stage:
    state, level = job.state, route.level
    if state.fork and level.id == state.fork.level and not state.reused:
        state.reused = None
    if state.retry_of and not (state.reused and state.reused[0].record.id == level.id):
        state.reused = None
    if state.reused is None:
        return await _run(job, route, place)
    if not state.reused or state.reused[0].record.id != level.id:
        raise diverged(job, f"level '{level.id}'")
    return _reuse(job, level, place, state.reused.pop(0))


def diverged(job: Job, where: str) -> JobEnd:
    fork = job.state.fork
    assert fork is not None
    message = (
        f"The scenario now leads to {where} before '{fork.level}', unlike job '{fork.job_id}'."
    )
    return JobEnd("fork_refused", f"{message} Fork from an earlier level.")


async def _run(job: Job, route: Route, place: Place) -> Stage:
    level, records = route.level, job.state.progress.records
    outcome = await run_level(job, level, place, route)
    response, jump = outcome.response, None
    if response and outcome.jump_to:
        jump = Jump(
            to=outcome.jump_to, feedback=outcome.feedback, is_retry=response.action == "retry"
        )
    if response and response.action == "go_on":
        failure = conflicts.final_error(level.id, response, place.tally)
        message = f"The job went on after a failure. {clip(failure.message, 1_000)}"
        code = CHILDREN_FAILED if failure.code == CHILDREN_FAILED else "level_failed"
        outcome.record.warnings.append(Fault(code=code, message=message))
    stage = Stage(
        number=job.state.stages,
        plan_format=job.plan.format,
        digest=job.planned.digests[level.id],
        record=outcome.record,
        children=[records[c.id] for c in walk(getattr(level, "fan_out", ())) if c.id in records],
        tally=conflicts.Tally(**dict(place.tally)),
        files=place.files.model_copy(),
        jump=jump,
        budget=job.scope(place).budget,
    )
    stops = (
        response
        and not jump
        and (response.action != "go_on" or response.failure.code == "rejected")
    )
    if not stops:
        _keep(job, stage)
    if not job.state.ledger.spent.within(job.purse.budget):
        raise out_of_money(job.state.ledger)  # A provider billed past its own cap.
    if response and stops:
        error = conflicts.final_error(level.id, response, place.tally)
        raise JobEnd(error.code, error.message)
    return stage


def _reuse(job: Job, level: Level, place: Place, stage: Stage) -> Stage:
    progress, record = job.state.progress, stage.record
    if stage.plan_format < 2 <= job.plan.format and _lost_a_failure(job, level, stage):
        record.verdict = FAIL
    progress.records |= {done.id: done for done in (*stage.children, record)}
    if job.state.retry_of:  # A fork begins with the files of the last level that it reuses.
        place.files.take(stage.files.workspace, stage.files.authors)
    progress.tallies[level.id] = stage.tally.model_copy(deep=True)
    started = events.LevelStarted(kind=level.kind, visit=record.visits, attempt=record.attempts)
    job.emit(place, started)
    job.emit(place, finished(record).model_copy(update={"reused": True}))
    _keep(job, stage)
    return stage


def _lost_a_failure(job: Job, level: Level, stage: Stage) -> bool:
    """Whether plan format 1 passed an aggregator or a sub-job over a FAIL inside it."""
    if level.kind == "aggregator" and level.fan_in.aggregator == "vote":
        winner = stage.record.output and stage.record.output.data
        return winner is False or (isinstance(winner, str) and job.fails(winner))
    return bool(stage.tally.failed_item) or any(job.fails(c.verdict) for c in stage.children)


def _keep(job: Job, stage: Stage) -> None:
    job.state.stages += 1
    if job.ref.parent_id is None:
        job.recorder.attach(stage)
