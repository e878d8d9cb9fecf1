"""Deploying a project job's result: after its checks, and on a person's word."""

from __future__ import annotations

from cerebrum.errors import CerebrumError
from cerebrum.payloads import events, work_steps
from cerebrum.policy.verdicts import FAIL
from cerebrum.workflows.approval import confirm
from cerebrum.workflows.context import Job, Place


async def deploy(job: Job, place: Place) -> None:
    workspace, records = place.files.workspace, job.state.progress.records.values()
    assert workspace is not None
    if failed := [record.id for record in records if record.verdict == FAIL]:
        message = f"Nothing was deployed, as these levels ended in FAIL: {', '.join(failed)}."
        raise CerebrumError("deploy_refused", message)
    checks = [key for r in records if r.commit == workspace.commit for key in r.scores]
    checked = f"It was checked by: {', '.join(checks)}." if checks else "No verifier checked it."
    question = f"Deploy commit {workspace.commit[:12]} of {workspace.branch} to Vercel? {checked}"
    await confirm(job, "confirm_deploy", question)

    request = work_steps.DeployRequest(job=job.ref, path=place.path, workspace=workspace)
    outcome = await job.run(work_steps.DEPLOY, request, place)
    if outcome.error:
        raise CerebrumError(outcome.error.code, outcome.error.message)
    assert outcome.output is not None
    job.recorder.emit(events.VercelDeployed(**outcome.output.data, commit=workspace.commit))
