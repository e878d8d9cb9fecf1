"""The activities that open and merge workspaces, and send them to a forge."""

from functools import partial

from cerebrum.activities import heartbeats
from cerebrum.activities.effects import run_once
from cerebrum.activities.services import Services
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.integrations.forges.repositories import remote_for_clone
from cerebrum.payloads.activities import effects
from cerebrum.payloads.activities.core import FilesRequest
from cerebrum.payloads.activities.effects import EffectResult
from cerebrum.payloads.activities.pull_request import OpenPullRequest, PreparePullRequest
from cerebrum.sandbox.shell import sandbox_error
from cerebrum.store.journal.effects import Effect
from cerebrum.workspace import sources


async def open_workspace(services: Services, request: effects.OpenWorkspaceRequest) -> EffectResult:
    async def work() -> EffectResult:
        project, clone = request.project, None
        if project and (remote := remote_for_clone(project, request.job.tenant, services.env)):
            clone = partial(sources.clone, repo=remote.url, ref=project.ref, remote=remote)
        return EffectResult(workspace=await services.workspaces.open(request.job, project, clone))

    if request.project:
        heartbeats.report_progress("Preparing the workspace")
    asked = request.project and request.project.model_dump(exclude_none=True)
    effect = Effect(request.job, request.path, None, "open_workspace", asked, repeatable=True)
    return await run_once(services, effect, work)


async def merge(services: Services, request: effects.MergeRequest) -> EffectResult:
    merged = await services.workspaces.merge(request.base, request.children, request.starts)
    return EffectResult(workspace=merged)


async def prepare_pull_request(services: Services, request: PreparePullRequest) -> EffectResult:
    from cerebrum.activities import pull_request  # Most workers never need the forges' clients.

    return await pull_request.prepare(services, request)


async def open_pull_request(services: Services, request: OpenPullRequest) -> EffectResult:
    from cerebrum.activities import pull_request

    return await pull_request.publish(services, request)


async def check_sandbox(request: FilesRequest) -> bool:
    """Whether code will run in a sandbox. Raise if there is none and the job needs one."""
    why = await sandbox_error()
    if why and not request.may_run_unsandboxed:
        raise CerebrumError(ErrorCode.NO_SANDBOX, why)
    return why is None
