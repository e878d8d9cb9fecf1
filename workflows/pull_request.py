"""A job's pull request: the checks at its start, a record of its verifiers, and the opening."""

import asyncio
import re
import shlex
from collections.abc import Iterator, Mapping

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads import events
from cerebrum.payloads.activities import core
from cerebrum.payloads.activities.effects import EffectResult
from cerebrum.payloads.activities.pull_request import (
    OPEN_PULL_REQUEST,
    PREPARE_PULL_REQUEST,
    OpenPullRequest,
    PreparePullRequest,
)
from cerebrum.payloads.job import Fault
from cerebrum.payloads.state.levels import VerifierReport
from cerebrum.payloads.workspace import Check
from cerebrum.policy.pull_requests import check_of, failed_checks
from cerebrum.spec.scenario import Level, walk
from cerebrum.workflows.context import Job, LevelContext, Req
from cerebrum.workflows.outages import OutageWaiter


async def prepare_pull_request(job: Job, ctx: LevelContext) -> None:
    """Check that the forge will take a pull request, and add its review comments if asked to."""
    assert job.state.project is not None
    request = PreparePullRequest(
        job=job.ref, path=ctx.path, project=job.state.project, prompt=job.state.prompt
    )
    result = await _run_with_retries(
        job, PREPARE_PULL_REQUEST, request, ctx, job.scenario.levels[0]
    )
    job.state.prompt = result.output or job.state.prompt


def record_checks(
    job: Job, level: Level, ctx: LevelContext, reports: Mapping[str, VerifierReport]
) -> None:
    """Keep a level's latest reports, if the job ends in a pull request."""
    workspace = ctx.files.workspace
    if not (reports and workspace and workspace.upstream):
        return
    label = re.sub(r"@\d+", "", job.state.name_prefix) + ctx.label
    ctx.files.checks.pop(label, None)
    # Items that passed share an entry, so that the state does not grow with their number.
    if all(report.status in ("pass", "skipped") for report in reports.values()):
        label = re.sub(r"\[\d+\]", "", label)
    ctx.files.checks[label] = [
        check_of(label, use, reports[use.key], workspace.commit)
        for use in level.verifiers
        if use.key in reports
    ]


async def open_pull_request(job: Job, ctx: LevelContext) -> None:
    """Push the job's branch and open its pull request, if the job asked for one."""
    workspace, project = ctx.files.workspace, job.state.project
    if not (project and project.pull_request and workspace and workspace.upstream):
        return
    checks = [*(c for each in ctx.files.checks.values() for c in each), *_skipped_checks(job, ctx)]
    request = OpenPullRequest(
        job=job.ref, path=ctx.path, workspace=workspace, prompt=job.state.prompt, checks=checks
    )
    try:
        if failed := job.state.progress.failures() or [c.label for c in failed_checks(checks)]:
            message = f"Nothing was pushed, as these ended in FAIL: {', '.join(failed[:20])}."
            raise CerebrumError(ErrorCode.PULL_REQUEST_REFUSED, message)
        result = await _run_with_retries(
            job, OPEN_PULL_REQUEST, request, ctx, job.scenario.levels[-1]
        )
    except CerebrumError as error:
        raise CerebrumError(error.code, f"{error.message} {_recovery_advice(job, error)}") from None
    if result.output is None:
        _warn(job, ErrorCode.NOTHING_TO_PUSH, "The job changed no file, so nothing was pushed.")
        return
    opened = events.PullRequestOpened(
        **result.output.data, branch=workspace.branch, commit=workspace.commit
    )
    ctx.files.workspace = workspace.model_copy(update={"pull_request_url": opened.url})
    job.recorder.emit(opened)
    if not any(check.status == "pass" and check.commit == workspace.commit for check in checks):
        _warn(job, ErrorCode.PUSHED_UNCHECKED, "No verifier checked the commit that was pushed.")


def _skipped_checks(job: Job, ctx: LevelContext) -> Iterator[Check]:
    for level in walk(job.scenario.levels):
        record = job.state.progress.records.get(level.id)
        if record and record.outcome.skipped and level.id not in ctx.files.checks:
            for use in level.verifiers:
                yield Check(level=level.id, key=use.key, name=use.name, status="skipped")


async def _run_with_retries(
    job: Job,
    activity: core.ActivityDef[Req, EffectResult],
    request: Req,
    ctx: LevelContext,
    level: Level,
) -> EffectResult:
    """Run the activity, waiting out an outage of the forge for as long as that level would."""
    with OutageWaiter(job, ctx.summary("wait for the forge"), level.patience_s) as waiter:
        while True:
            result = await job.run(activity, request.model_copy(), ctx)
            if not (outage := result.outage):
                return result.require()
            waiter.record_outage(outage)
            if waiter.is_expired:
                return result.require()
            try:
                await waiter.pause()
            except asyncio.CancelledError:
                job.wait_reason = f" It was waiting for {outage.service}."
                raise


def _recovery_advice(job: Job, error: CerebrumError) -> str:
    name = shlex.quote(job.ref.root_id)
    retry = f", and `cerebrum retry {name}` finishes the pull request without buying it again"
    can_finish = error.code != ErrorCode.PULL_REQUEST_REFUSED
    return f"The work is kept: `cerebrum export {name} DIR` gets it{retry * can_finish}."


def _warn(job: Job, code: ErrorCode, message: str) -> None:
    """Add a warning to the result, which collects them from the levels' records."""
    records = job.state.progress.records
    last = records[next(reversed(records))]
    # A copy, as a retry would run a stage again if its own record had a warning.
    warnings = [*last.warnings, Fault(code=code, message=message)]
    records[last.id] = last.model_copy(update={"warnings": warnings})
