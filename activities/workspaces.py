"""The activities that open and merge workspaces."""

from cerebrum.activities import heartbeats
from cerebrum.activities.effects import once
from cerebrum.activities.services import Services
from cerebrum.errors import CerebrumError
from cerebrum.payloads import work_steps
from cerebrum.payloads.steps import FilesRequest
from cerebrum.payloads.work_steps import NO_SANDBOX, Outcome
from cerebrum.sandbox.shell import why_no_sandbox
from cerebrum.store.effects import Effect


async def open_workspace(services: Services, request: work_steps.OpenWorkspaceRequest) -> Outcome:
    async def work() -> Outcome:
        return Outcome(workspace=await services.workspaces.open(request.job, request.project))

    if request.project:
        heartbeats.report_progress("Preparing the workspace")
    asked = request.project and request.project.model_dump(exclude_none=True)
    effect = Effect(request.job, request.path, None, "open_workspace", asked, repeatable=True)
    return await once(services, effect, work)


async def merge(services: Services, request: work_steps.MergeRequest) -> Outcome:
    return Outcome(workspace=await services.workspaces.merge(request.base, request.children))


async def check_sandbox(request: FilesRequest) -> bool:
    """Whether code will run in a sandbox. Raise if there is none and the job needs one."""
    why = await why_no_sandbox()
    if why and not request.may_run_unsandboxed:
        raise CerebrumError(NO_SANDBOX, why)
    return why is None
