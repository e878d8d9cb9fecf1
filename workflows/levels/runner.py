"""Running a level of any kind: its attempts, verifiers, retries and outcome."""

from dataclasses import replace
from functools import partial

from temporalio import workflow

from cerebrum.catalog.entries import Tier
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads import events
from cerebrum.payloads.job import Fault
from cerebrum.payloads.state.levels import AttemptCounters, Jump, LevelRecord
from cerebrum.payloads.value import FAIL, Value
from cerebrum.policy import retries, verdicts
from cerebrum.policy.retries import AttemptFailure, NextAction, RetryTarget
from cerebrum.policy.transitions import Transitions
from cerebrum.spec.scenario import Level
from cerebrum.util.values import as_text
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.fork_reuse import gets_new_attempts
from cerebrum.workflows.levels import lifts
from cerebrum.workflows.levels.cascade import CascadeRun
from cerebrum.workflows.levels.kinds import run_kind
from cerebrum.workflows.levels.results import LevelResult
from cerebrum.workflows.levels.skipping import apply_when
from cerebrum.workflows.levels.verifiers import verify
from cerebrum.workflows.simulation import repeats_pinned_level


async def run_level(
    job: Job, level: Level, ctx: LevelContext, transitions: Transitions | None = None
) -> LevelResult:
    """Run attempts until the level passes, gives up, or sends the job to another level."""
    if ended := await apply_when(job, level, ctx):
        return ended
    progress, counters, record = job.state.progress, ctx.counters, None
    cascade, declared = CascadeRun(job, level, ctx), level

    def retry_target(failure: AttemptFailure) -> RetryTarget:
        if transitions is None or (name := transitions.retry_target(failure)) == level.id:
            return RetryTarget(level, counters)
        tally = progress.tallies.setdefault(name, AttemptCounters())
        return RetryTarget(transitions.level_named(name), tally)

    try:
        while True:
            record, failures = await _attempt(job, declared, ctx, cascade)
            if not failures:
                return LevelResult(record, level.on_fail)
            level = retries.escalating_as(declared, failures)
            next_step = retries.next_action(
                level, failures, counters, retry_target, partial(lifts.possible_lifts, job, level)
            )
            failure = next_step.failure
            if transitions and next_step.action in ("retry", "escalate"):
                escalates_to = level.escalate_to if next_step.action == "escalate" else None
                if repeats_pinned_level(
                    job.state, job.scenario, escalates_to or transitions.retry_target(failure)
                ):
                    next_step = NextAction("stop", failure)
            no_answer = level.kind in ("llm", "tool", "http") and not counters.has_answered
            error = retries.final_error(ctx.label, next_step, counters)
            record.fail("no_answer" if no_answer else "error", error)
            result = LevelResult(record, failure.on_fail, failure)
            gives_up = next_step.action not in ("retry", "escalate")
            if gives_up and not job.ref.is_retry:
                return result

            retried = retry_target(failure)
            target = retried.level.id
            if gives_up:
                path = ctx.path if target == level.id else job.ref.path + target
                attempt = f"{path}.{retried.counters.visits}.{retried.counters.attempts}"
                if not (
                    counters.reused_wait
                    or await gets_new_attempts(job, level, ctx, failure, attempt)
                ):
                    return result
                counters.retries, counters.escalated = {failure.conflict: 0}, []
                next_step = NextAction("retry", failure)

            subject = ctx.subject if level.kind == "verify" else record.output
            answer = as_text(subject.data) if subject else None
            is_retry = next_step.action == "retry"
            if is_retry and target == level.id and level.kind == "human_approval" and level.form:
                # The person sees their last attempt in the form, so the question need not quote it.
                ctx, answer = replace(ctx, refused_form=record.output), None
            if is_retry:
                feedback = retries.retry_feedback(failures, answer)
                job.emit(ctx, _retried_event(failure, counters, retried))
            else:
                feedback = retries.escalation_feedback(level, counters, answer)
                target = level.escalate_to or target
                floors = lifts.lift(job, level, counters, retried)
                job.emit(ctx, _escalated_event(level, failure, target, floors))
            if target != level.id:
                return replace(result, jump=Jump(to=target, feedback=feedback, is_retry=is_retry))
            if is_retry and cascade.starts_afresh:
                cascade.undo_edits()
                continue
            ctx = replace(ctx, feedback=feedback)
            if transitions:
                progress.feedback = feedback
    finally:
        # Stored last, so that a retry's template still reads the level's previous visit.
        if record and not ctx.indexes:
            progress.records[level.id] = record


def _retried_event(
    failure: AttemptFailure, counters: AttemptCounters, target: RetryTarget
) -> events.LevelRetried:
    return events.LevelRetried(
        conflict=failure.conflict,
        retry=counters.retries[failure.conflict],
        retry_from=target.level.id,
        message=failure.message,
        next_model=next(iter(target.counters.untried), None),
    )


def _escalated_event(
    level: Level, failure: AttemptFailure, to: str, floors: dict[str, Tier]
) -> events.LevelEscalated:
    return events.LevelEscalated(
        conflict=failure.conflict,
        to=to,
        stronger_tier=bool(floors) or level.escalate_to is None,
        message=failure.message,
        lifted=floors,
    )


async def _attempt(
    job: Job, level: Level, ctx: LevelContext, cascade: CascadeRun
) -> tuple[LevelRecord, list[AttemptFailure]]:
    counters = ctx.counters
    if is_new := not job.state.resumes_level:
        counters.attempts += 1
        counters.can_lift, counters.failed_item, counters.reused_wait = False, None, False
        counters.began, counters.model = workflow.now(), None
    visits, attempts = counters.visits, counters.attempts
    ctx = replace(ctx, path=f"{ctx.path}.{visits}.{attempts}", lift=ctx.lift + counters.lift)
    record = LevelRecord(id=level.id, verdict=FAIL, attempts=attempts, visits=visits)
    if is_new:
        job.emit(ctx, record.started_event(level.kind))
    try:
        (await run_kind(job, level, ctx, run_level)).record_in(record, ctx.label)
    except CerebrumError as error:
        failures = [retries.output_failure(level, error.code, error.message)]
    else:
        rejected = record.outcome.reason == "rejected"
        failures = [] if rejected else await _verify_attempt(job, level, ctx, record)

    truncated = any(failure.code == ErrorCode.REPLY_TRUNCATED for failure in failures)
    counters.has_answered |= bool(record.output) or truncated
    if counters.model:
        lifts.record_tier(job, level.id, counters.model)
    if retries.cascade_of(level):
        # An attempt that the budget or a template stopped says nothing about the models.
        was_stopped = not counters.model and failures[0].remedy == "none"
        cascade.end_attempt(passed=not failures, has_tried=not was_stopped)
    first = Fault(code=failures[0].code, message=failures[0].message) if failures else None
    job.emit(ctx, record.finished_event(first))
    return record, failures


async def _verify_attempt(
    job: Job, level: Level, ctx: LevelContext, record: LevelRecord
) -> list[AttemptFailure]:
    output = record.output
    record.confidence = output.confidence if output else None
    if level.kind == "verify":
        reports = await verify(job, level, ctx, ctx.subject)
        record.output = Value.of({key: report.model_dump() for key, report in reports.items()})
        record.output.verdict = None  # A verifier with the id `verdict` does not state a verdict.
    else:
        reports = await verify(job, level, ctx, output, record)
    record.verdict = verdicts.verdict(level.verifiers, reports, output.verdict if output else None)
    record.outcome = job.outcome_of(record.verdict)
    record.scores = verdicts.scores(reports)
    record.commit = ctx.files.workspace.commit if ctx.files.workspace else None
    record.score = verdicts.weighted_score(level.verifiers, reports)
    return retries.verifier_failures(level, reports)
