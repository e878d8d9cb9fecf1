"""The activities that say where a workspace would be deployed, and deploy it at most once."""

from cerebrum.activities import heartbeats
from cerebrum.activities.effects import run_once
from cerebrum.activities.services import Services
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.integrations import vercel
from cerebrum.payloads.activities.destination import destination_path
from cerebrum.payloads.activities.effects import DeployRequest, EffectResult
from cerebrum.payloads.value import Value
from cerebrum.store.journal.effects import Effect

_FOLLOW_S = 45 * 60


async def find_destination(services: Services, request: DeployRequest) -> EffectResult:
    """Return the destination and its description. They are journaled, for `deploy` and fixtures."""

    async def look_up() -> EffectResult:
        place = vercel.destination(services.env, _project_name(request))
        description = await vercel.describe(services.env, place)
        return EffectResult(output=Value.of({**place.model_dump(), "description": description}))

    effect = Effect(request.job, request.path, None, "deploy", None, True, request.workspace.commit)
    return await run_once(services, effect, look_up)


async def deploy(services: Services, request: DeployRequest) -> EffectResult:
    job, workspace = request.job, request.workspace
    key = f"{job.root_run}/{request.path}"

    async def trigger() -> EffectResult:
        if request.plan_format >= 2:
            await _check_destination(services, request)
        async with services.workspaces.checkout(workspace) as checkout:
            name = _project_name(request)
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


async def _check_destination(services: Services, request: DeployRequest) -> None:
    """Fail if the settings no longer name the destination that was approved."""
    asked = request.model_copy(update={"path": destination_path(request.path)})
    shown = (await find_destination(services, asked)).require().output
    assert shown is not None
    if vercel.Destination(**shown.data) != vercel.destination(services.env, _project_name(request)):
        message = (
            "Nothing was deployed, as the VERCEL_* variables now name another project or target "
            "than the one that was approved. Retry the job to be asked again."
        )
        raise CerebrumError(ErrorCode.DEPLOY_REFUSED, message)


def _project_name(request: DeployRequest) -> str:
    """Return the Vercel project. Unnamed jobs of one tenant and scenario share one."""
    job = request.job
    shared = f"cerebrum-{job.tenant}-{job.scenario_id}"
    return request.workspace.name or (shared if request.plan_format >= 2 else job.job_id)


def _outcome(deployment: vercel.Deployment) -> EffectResult:
    return EffectResult(output=Value.of(deployment.model_dump()))
