"""Running a level's verifiers: `intra` ones first and in order, then the rest under `mode`."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from temporalio import workflow

from cerebrum.errors import CerebrumError
from cerebrum.payloads import events, steps
from cerebrum.payloads.report import Report
from cerebrum.payloads.value import Value
from cerebrum.policy.verdicts import is_hard_failure
from cerebrum.spec.names import JUDGE
from cerebrum.spec.scenario import Level, VerifierUse
from cerebrum.workflows.confirm_tests import confirm_tests
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.judge import judge
from cerebrum.workflows.tasks import stop
from cerebrum.workflows.workspace import run_on_files

_READS = [("prompt",), ("inputs",), ("item",)]


async def verify(job: Job, level: Level, place: Place, subject: Value | None) -> dict[str, Report]:
    """The reports of those that ran, by verifier id."""
    reports = await _run_all(job, level, place, subject)
    ran = [use for use in level.verifiers if use.key in reports]
    for use in ran:
        if changes := reports[use.key].unconfirmed:
            reports[use.key] = report = reports[use.key].model_copy(update={"unconfirmed": None})
            # Nobody is asked about an attempt that is going to be sent back anyway.
            if not any(_stops(level, other, reports[other.key]) for other in ran):
                reports[use.key] = await confirm_tests(job, level, place, use, report, changes)
    return reports


def _stops(level: Level, use: VerifierUse, report: Report) -> bool:
    return is_hard_failure(use, report) and (use.on_fail or level.on_fail) != "continue"


async def _run_all(
    job: Job, level: Level, place: Place, subject: Value | None
) -> dict[str, Report]:
    reports: dict[str, Report] = {}

    async def passes(use: VerifierUse, beside: int = 1) -> bool:
        own = replace(place, width=place.width * beside)
        reports[use.key] = await _run(job, level, own, use, subject)
        return not is_hard_failure(use, reports[use.key])

    intra = [use for use in level.verifiers if use.kind == "intra"]
    inter = [use for use in level.verifiers if use.kind == "inter"]
    in_turn, together = (intra + inter, []) if level.mode == "serial" else (intra, inter)
    for use in in_turn:
        if not await passes(use):
            return reports

    tasks = [asyncio.create_task(passes(use, len(together))) for use in together]
    try:
        for next_done in workflow.as_completed(tasks):
            if not await next_done and level.mode == "race":
                break
    finally:
        await stop(tasks)
    return {use.key: reports[use.key] for use in level.verifiers if use.key in reports}


async def _run(
    job: Job, level: Level, place: Place, use: VerifierUse, subject: Value | None
) -> Report:
    job.emit(place, events.VerifierStarted(verifier=use.key, kind=use.kind))
    rubric = model = None
    try:
        if use.name == JUDGE:
            report, rubric, model = await judge(job, level, place, use, subject)
        else:
            request = _request(job, level, place, use, subject)
            report = await run_on_files(job, steps.VERIFY, request, place, f"verify {use.key}")
    except CerebrumError as error:
        report = Report(status="error", message=error.message)
    except asyncio.CancelledError:
        job.emit(place, events.VerifierFinished(verifier=use.key, status="cancelled"))
        raise
    finished = events.VerifierFinished(
        verifier=use.key,
        status=report.status,
        score=report.score,
        message=report.message,
        rubric=rubric,
        model=model,
    )
    job.emit(place, finished)
    return report


def _request(
    job: Job, level: Level, place: Place, use: VerifierUse, subject: Value | None
) -> steps.VerifyRequest:
    return steps.VerifyRequest(
        job=job.ref,
        level_id=level.id,
        use=use,
        subject=subject,
        scope=job.scope(place).narrowed(_READS),
        passages=job.state.passages,
        network=level.network,
        # On other kinds, timeout_s is about waiting for a person or for children.
        timeout_s=level.timeout_s if level.kind in ("llm", "verify", "tool") else None,
    )
