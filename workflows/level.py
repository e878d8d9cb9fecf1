"""One level: attempts, verifiers, and its own retries."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from temporalio import workflow

from cerebrum.errors import CerebrumError
from cerebrum.payloads import events
from cerebrum.payloads.job import Fault
from cerebrum.payloads.scope import LevelRecord
from cerebrum.payloads.value import Value
from cerebrum.policy import conflicts, verdicts
from cerebrum.policy.conflicts import Failure, Response, Tally
from cerebrum.policy.progress import Route
from cerebrum.spec.scenario import (
    AggregatorLevel,
    GateLevel,
    Level,
    LlmLevel,
    SubJobLevel,
    ToolLevel,
    VerifyLevel,
)
from cerebrum.values import as_text
from cerebrum.workflows.approval import ask_person, rejection
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.endings import JobEnd
from cerebrum.workflows.fan_out import ChildEnd, fan_out
from cerebrum.workflows.produced import Produced
from cerebrum.workflows.retrying import earns_new_attempts
from cerebrum.workflows.sub_job import run_sub_job
from cerebrum.workflows.tasks import stop
from cerebrum.workflows.tools import run_tool_level
from cerebrum.workflows.turns import ask_model
from cerebrum.workflows.verifying import verify


@dataclass(frozen=True)
class Outcome:
    record: LevelRecord
    response: Response | None = None
    """How its last failure was answered, if it had one."""
    jump_to: str | None = None
    feedback: str = ""


async def run_level(job: Job, level: Level, place: Place, route: Route | None = None) -> Outcome:
    """Run attempts until the level passes, gives up, or sends the job to another level."""
    progress, record = job.state.progress, None

    def rerun(failure: Failure) -> tuple[str, Tally]:
        target = route.retry_target(failure) if route else level.id
        own = target == level.id
        return target, place.tally if own else progress.tallies.setdefault(target, Tally())

    try:
        while True:
            record, failures = await _attempt(job, level, place)
            if not failures:
                return Outcome(record)
            response = conflicts.respond(
                level, failures, place.tally, lambda failure: rerun(failure)[1].can_lift
            )
            failure = response.failure
            if response.action not in ("retry", "escalate"):
                if not job.ref.is_retry:
                    return Outcome(record, response)
                target, its_tally = rerun(failure)
                path = place.path if target == level.id else job.ref.path + target
                attempt = f"{path}.{its_tally.visits}.{its_tally.attempts}"
                if not await earns_new_attempts(job, level, place, failure, attempt):
                    return Outcome(record, response)
                place.tally.retries, place.tally.escalated = {failure.conflict: 0}, []
                response = Response("retry", failure)

            judged = place.subject if level.kind == "verify" else record.output
            answer = as_text(judged.data) if judged else None
            target, its_tally = rerun(failure)
            if response.action == "retry":
                feedback = conflicts.retry_feedback(failures, answer)
            else:
                feedback = conflicts.escalation_feedback(level, place.tally, answer)
                target = level.escalate_to or target
                its_tally.lift += level.escalate_to is None
            job.emit(place, _announcement(level, response, place.tally, target))
            if target != level.id:
                return Outcome(record, response, target, feedback)
            place = replace(place, feedback=feedback)
            if route:
                progress.feedback = feedback
    finally:
        # Only now, so that a retry's template still reads the level's previous visit.
        if record and not place.indexes:
            progress.records[level.id] = record


def _announcement(level: Level, response: Response, tally: Tally, target: str) -> events.LevelEvent:
    conflict, message = response.failure.conflict, response.failure.message
    if response.action == "retry":
        return events.LevelRetried(
            conflict=conflict, retry=tally.retries[conflict], retry_from=target, message=message
        )
    return events.LevelEscalated(
        conflict=conflict, to=target, stronger_tier=level.escalate_to is None, message=message
    )


async def _attempt(job: Job, level: Level, place: Place) -> tuple[LevelRecord, list[Failure]]:
    tally = place.tally
    if job.state.fan_out is None:  # Otherwise this attempt began in the previous run.
        tally.attempts += 1
        tally.can_lift, tally.failed_item = False, None
        tally.began = workflow.now()
        started = events.LevelStarted(kind=level.kind, visit=tally.visits, attempt=tally.attempts)
        job.emit(place, started)
    path = f"{place.path}.{tally.visits}.{tally.attempts}"
    place = replace(place, path=path, lift=place.lift + tally.lift)
    record = LevelRecord(
        id=level.id, verdict=verdicts.FAIL, attempts=tally.attempts, visits=tally.visits
    )
    try:
        (await _produce(job, level, place)).record_in(record)
    except CerebrumError as error:
        failures = [conflicts.no_output(level, error.code, error.message)]
    else:
        failures = [] if record.decision == "rejected" else await _judge(job, level, place, record)

    tally.has_answered |= bool(record.output) or any(f.code == "reply_truncated" for f in failures)
    job.emit(place, finished(record, failures))
    return record, failures


def finished(record: LevelRecord, failures: Sequence[Failure] = ()) -> events.LevelFinished:
    return events.LevelFinished(
        visit=record.visits,
        attempt=record.attempts,
        verdict=record.verdict,
        confidence=record.confidence,
        score=record.score,
        model=record.model,
        output=record.output.shown() if record.output else None,
        output_ref=record.output.ref if record.output else None,
        error=Fault(code=failures[0].code, message=failures[0].message) if failures else None,
        children=record.children,
    )


async def _judge(job: Job, level: Level, place: Place, record: LevelRecord) -> list[Failure]:
    own = record.output
    reports = await verify(job, level, place, place.subject if level.kind == "verify" else own)
    reports = verdicts.without_empty_pass(reports)
    if level.kind == "verify":
        record.output = Value.of({key: report.model_dump() for key, report in reports.items()})
        record.output.verdict = None  # A verifier with the id `verdict` is no opinion.
    record.verdict = verdicts.verdict(level.verifiers, reports, own.verdict if own else None)
    record.confidence = own.confidence if own else None
    record.scores = verdicts.scores(reports)
    record.commit = place.files.workspace.commit if place.files.workspace else None
    record.score = verdicts.weighted_score(level.verifiers, reports)
    return conflicts.verifier_failures(level, reports)


async def _produce(job: Job, level: Level, place: Place) -> Produced:
    match level:
        case LlmLevel():
            return await ask_model(job, level, place)
        case ToolLevel():
            return await run_tool_level(job, level, place)
        case GateLevel():
            return await ask_person(job, level, place)
        case VerifyLevel():
            return Produced(None)
        case AggregatorLevel():
            work = fan_out(job, level, place, _run_child)
        case SubJobLevel():
            work = run_sub_job(job, level, place)
    if level.timeout_s is None:
        return await work
    task, now = asyncio.create_task(work), workflow.now()
    left_s = level.timeout_s - (now - (place.tally.began or now)).total_seconds()
    try:
        done, _ = await workflow.wait([task], timeout=max(left_s, 0.001))
    finally:
        await stop([task])
    if not done:
        raise CerebrumError("level_timeout", f"it did not end within {level.timeout_s:g} s.")
    return task.result()


async def _run_child(job: Job, level: Level, place: Place) -> ChildEnd:
    previous = None if place.indexes else job.state.progress.records.get(level.id)
    tally = Tally(visits=previous.visits + 1 if previous else 1)
    outcome = await run_level(job, level, replace(place, tally=tally))
    place.tally.can_lift |= tally.can_lift  # The aggregator is as strong as its children.
    failed = place.label if place.indexes and job.fails(outcome.record.verdict) else None
    place.tally.failed_item = place.tally.failed_item or tally.failed_item or failed
    if outcome.record.decision == "rejected":
        error = rejection(place.label, outcome.record.output)
    elif outcome.response:
        error = conflicts.final_error(place.label, outcome.response, tally)
    else:
        # Any word that its `verdict` verifier accepts is a pass.
        accepted = any(
            use.name == "verdict" and outcome.record.scores.get(use.key) for use in level.verifiers
        )
        passes = accepted and not job.fails(outcome.record.verdict)
        return ChildEnd(outcome.record, verdicts.PASS if passes else outcome.record.verdict)
    on_fail = outcome.response.failure.on_fail if outcome.response else level.on_fail
    if on_fail == "abort" or (error.code == "rejected" and on_fail != "continue"):
        raise JobEnd(error.code, error.message)
    # A model or a tool that never answered has lost its item, but has given no verdict on it.
    unheard = level.kind in ("llm", "tool") and not tally.has_answered
    return ChildEnd(outcome.record, None if unheard else verdicts.FAIL, error)
