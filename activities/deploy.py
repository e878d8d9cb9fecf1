"""The activity that deploys a workspace, at most once, and waits for the deployment to end."""

from cerebrum.activities import heartbeats
from cerebrum.activities.effects import run_once
from cerebrum.activities.services import Services
from cerebrum.integrations import vercel
from cerebrum.payloads.activities.effects import DeployRequest, EffectResult
from cerebrum.payloads.value import Value
from cerebrum.store.journal.effects import Effect

_FOLLOW_S = 45 * 60


async def deploy(services: Services, request: DeployRequest) -> EffectResult:
    job, workspace = request.job, request.workspace
    key = f"{job.root_run}/{request.path}"

    async def trigger() -> EffectResult:
        async with services.workspaces.checkout(workspace) as checkout:
            name = workspace.name or job.job_id
            return _outcome(await vercel.trigger(services.env, name, checkout.path, key))

    async def follow() -> EffectResult:
        path = f"{request.path}/send"
        sending = Effect(job, path, None, "The deployment", None, False, workspace.commit)
        sent = await run_once(services, sending, trigger)
        if sent.output:
            deployment = vercel.Deployment(**sent.output.data)
        elif found := await vercel.find(services.env, key):  # Only the response was lost.
            deployment = found
        else:
            return sent
        return _outcome(await vercel.follow(services.env, deployment, _FOLLOW_S))

    heartbeats.report_progress("Deploying")
    following = Effect(job, request.path, None, "deploy", None, True, workspace.commit)
    return await run_once(services, following, follow)


def _outcome(deployment: vercel.Deployment) -> EffectResult:
    return EffectResult(output=Value.of(deployment.model_dump()))
