"""Running a level's verifiers: `intra` ones first and in order, then the rest under `mode`."""

import asyncio
import re
from dataclasses import replace

from temporalio import workflow

from cerebrum.errors import CerebrumError
from cerebrum.payloads import events
from cerebrum.payloads.activities import core
from cerebrum.payloads.scope import Scope
from cerebrum.payloads.state.levels import LevelRecord, SuiteChanges, VerifierReport, rejection
from cerebrum.payloads.value import PASS, Value
from cerebrum.policy.verdicts import is_hard_failure, without_empty_pass
from cerebrum.spec.names import JUDGE
from cerebrum.spec.scenario import Level, VerifierUse
from cerebrum.workflows.cancellation import cancel_all
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.errors import FatalJobError
from cerebrum.workflows.gates.approval import ask_confirmation
from cerebrum.workflows.levels import prompts
from cerebrum.workflows.levels.judge import run_judge
from cerebrum.workflows.pull_request import record_checks
from cerebrum.workflows.workspace import run_in_workspace

_TESTS_GATE = "confirm_tests"
_READS = [("prompt",), ("inputs",), ("item",), ("expected",)]


async def verify(
    job: Job,
    level: Level,
    ctx: LevelContext,
    subject: Value | None,
    attempt: LevelRecord | None = None,
) -> dict[str, VerifierReport]:
    """Run the level's verifiers, and return the reports of those that ran, by id."""
    if ctx.path in job.simulated:  # An experiment made the output up.
        return {}
    ctx = replace(ctx, attempt=attempt)
    reports = await _run_all(job, level, ctx, subject)
    ran = [use for use in level.verifiers if use.key in reports]
    for use in ran:
        if changes := reports[use.key].unconfirmed:
            reports[use.key] = report = reports[use.key].model_copy(update={"unconfirmed": None})
            # Do not ask a person about an attempt that will be retried anyway.
            if not any(_blocks(level, other, reports[other.key]) for other in ran):
                if refusal := await _confirm_tests(job, level, ctx, use, changes):
                    reports[use.key] = refusal
                else:
                    accepted = "A person accepted these changes to the existing tests:"
                    report.message += f"\n{accepted}\n{changes.summary}"
    reports = without_empty_pass(reports)
    record_checks(job, level, ctx, reports)
    return reports


def _blocks(level: Level, use: VerifierUse, report: VerifierReport) -> bool:
    return is_hard_failure(use, report) and (use.on_fail or level.on_fail) != "continue"


async def _run_all(
    job: Job, level: Level, ctx: LevelContext, subject: Value | None
) -> dict[str, VerifierReport]:
    reports: dict[str, VerifierReport] = {}

    async def passes(use: VerifierUse, parallel: int = 1) -> bool:
        verifier_ctx = replace(ctx, width=ctx.width * parallel)
        reports[use.key] = await _run_verifier(job, level, verifier_ctx, use, subject)
        return not is_hard_failure(use, reports[use.key])

    intra = [use for use in level.verifiers if use.kind == "intra"]
    inter = [use for use in level.verifiers if use.kind == "inter"]
    serial, concurrent = (intra + inter, []) if level.mode == "serial" else (intra, inter)
    for use in serial:
        if not await passes(use):
            return reports

    tasks = [asyncio.create_task(passes(use, len(concurrent))) for use in concurrent]
    try:
        for next_done in workflow.as_completed(tasks):
            if not await next_done and level.mode == "race":
                break
    finally:
        await cancel_all(tasks)
    return {use.key: reports[use.key] for use in level.verifiers if use.key in reports}


async def _run_verifier(
    job: Job, level: Level, ctx: LevelContext, use: VerifierUse, subject: Value | None
) -> VerifierReport:
    job.emit(ctx, events.VerifierStarted(verifier=use.key, kind=use.kind))
    rubric = model = None
    try:
        if use.name == JUDGE:
            report, rubric, model = await run_judge(job, level, ctx, use, subject)
        else:
            request = core.VerifyRequest(
                job=job.ref,
                level_id=level.id,
                use=use,
                subject=subject,
                scope=_scope_for(job, level, ctx, use, subject),
                passages=job.state.passages,
                network=level.network,
                # On other kinds, timeout_s is about waiting for a person or for children.
                timeout_s=level.timeout_s if level.kind in ("llm", "verify", "tool") else None,
            )
            report = await run_in_workspace(job, core.VERIFY, request, ctx, f"verify {use.key}")
    except CerebrumError as error:
        report = VerifierReport(status="error", message=error.message)
    except asyncio.CancelledError:
        job.emit(ctx, events.VerifierFinished(verifier=use.key, status="cancelled"))
        raise
    finished = events.VerifierFinished(
        verifier=use.key,
        status=report.status,
        score=report.score,
        message=report.message,
        rubric=rubric,
        model=model,
    )
    job.emit(ctx, finished)
    return report


def _scope_for(
    job: Job, level: Level, ctx: LevelContext, use: VerifierUse, subject: Value | None
) -> Scope:
    """Return what a verifier reads. For an `assert`, the bare names are the checked attempt's."""
    assertion = job.planned.wordings.get(f"{level.id}:{use.key}")
    if assertion is None:
        return job.scope(ctx).narrowed(_READS)
    verdict = (subject and subject.verdict) or PASS
    checked = ctx.attempt or LevelRecord(id=level.id, verdict=verdict, attempts=1, visits=1)
    last = checked.model_copy(update={"output": subject, "verdict": verdict})
    own = {level.id: last} if ctx.attempt else {}
    ctx = replace(ctx, last=last, levels={**ctx.levels, **own})
    return prompts.scope_for(job, ctx, assertion, also=_READS)


async def _confirm_tests(
    job: Job, level: Level, ctx: LevelContext, use: VerifierUse, changes: SuiteChanges
) -> VerifierReport | None:
    """Ask about the changes. Return a failing report if refused; a rejection ends the job."""
    if new := [digest for digest in changes.digests if digest not in job.state.confirmed_tests]:
        role = level.metadata.get("approver_role")
        decided = await ask_confirmation(job, ctx, _TESTS_GATE, _tests_question(changes), role)
        if decided.decision != "approved":
            # With `continue`, a failed verifier would let the job succeed with this change.
            if decided.decision == "rejected" or (use.on_fail or level.on_fail) == "continue":
                raise FatalJobError.of(rejection(_TESTS_GATE, decided.by, decided.comment))
            refusal = "A person did not accept the changes to the existing tests, and said:"
            return VerifierReport(
                status="fail", message=f"{refusal} {decided.text}\n{changes.summary}"
            )
        job.state.confirmed_tests += new
    return None


def _tests_question(changes: SuiteChanges) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", changes.diff))])
    return (
        f"This change affects the project's existing tests.\n\n{changes.summary}\n\n"
        f"{fence}diff\n{changes.diff.rstrip()}\n{fence}\n\n"
        "Approve to accept that, or reject to end the job."
    )
