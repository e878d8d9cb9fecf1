"""Giving a fork what it takes over from the earlier job."""

from __future__ import annotations

from cerebrum.activities.services import Services
from cerebrum.errors import InputError
from cerebrum.forks import reusable
from cerebrum.payloads.files import Files
from cerebrum.payloads.job import Fork
from cerebrum.payloads.state import JobState
from cerebrum.payloads.workspace import Workspace
from cerebrum.spec.bundle import Bundle
from cerebrum.store.lineage import Origin, inherit_effects, origin
from cerebrum.store.workspaces import WorkspaceStore


async def take_over(services: Services, state: JobState, fork: Fork, bundle: Bundle) -> None:
    source = await origin(services.database, fork.job_id)
    if source.job.tenant != state.job.tenant:
        raise InputError("fork_refused", "A fork belongs to the same tenant as its job.")
    stages = reusable(source, fork.level, bundle)
    files = stages[-1].files if stages else Files()
    if workspace := files.workspace or await _first_workspace(services, source):
        files = files.model_copy(
            update={"workspace": await services.workspaces.adopt(state.job, workspace)}
        )
    await inherit_effects(services.database, source.job, state.job, stages)
    state.fork, state.reused, state.files = fork, stages, files


async def _first_workspace(services: Services, source: Origin) -> Workspace | None:
    """The files before any level ran, even if the repository has moved on since."""
    while source.input and source.input.get("fork"):
        source = await origin(services.database, source.input["fork"]["job_id"])
    return await WorkspaceStore(services.database).opened(source.job.job_id, source.job.root_run)
