"""Deploying a project job's result, after its checks and an admin's confirmation."""

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads import events
from cerebrum.payloads.activities import effects
from cerebrum.payloads.activities.destination import FIND_DESTINATION, destination_path
from cerebrum.payloads.workspace import Workspace
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.gates.approval import confirm

_HOOK_NOTE = "If a deploy hook is used, Vercel builds that hook's own branch instead."


async def deploy(job: Job, ctx: LevelContext) -> None:
    workspace, records = ctx.files.workspace, job.state.progress.records.values()
    assert workspace is not None
    if failed := job.state.progress.failures():
        message = f"Nothing was deployed, as these levels ended in FAIL: {', '.join(failed)}."
        raise CerebrumError(ErrorCode.DEPLOY_REFUSED, message)
    scores = [pair for r in records if r.commit == workspace.commit for pair in r.scores.items()]
    # A verifier with `on_fail: continue` may have failed it.
    checks = [key if score == 1 else f"{key} (scored {score:g} of 1)" for key, score in scores]
    checked = f"It was checked by: {', '.join(checks)}." if checks else "No verifier checked it."
    question = f"Deploy commit {workspace.commit[:12]} of {workspace.branch} to Vercel? {checked}"
    where = await _describe_destination(job, ctx, workspace) if job.plan.format >= 2 else _HOOK_NOTE
    await confirm(job, "confirm_deploy", f"{question} {where}")

    request = effects.DeployRequest(job=job.ref, path=ctx.path, workspace=workspace)
    result = (await job.run(effects.DEPLOY, request, ctx)).require()
    assert result.output is not None
    job.recorder.emit(events.VercelDeployed(**result.output.data, commit=workspace.commit))


async def _describe_destination(job: Job, ctx: LevelContext, workspace: Workspace) -> str:
    path = destination_path(ctx.path)
    request = effects.DeployRequest(job=job.ref, path=path, workspace=workspace)
    found = (await job.run(FIND_DESTINATION, request, ctx, "find its destination")).require()
    assert found.output is not None
    return str(found.output.data["description"])
