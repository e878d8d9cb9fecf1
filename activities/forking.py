"""Gives a fork or a retry the results that it reuses from the earlier job."""

from cerebrum import retries
from cerebrum.activities.services import Services
from cerebrum.errors import InputError
from cerebrum.forks import reusable
from cerebrum.payloads import retry_steps, steps
from cerebrum.payloads.files import Files
from cerebrum.payloads.job import Fork
from cerebrum.payloads.state import JobState
from cerebrum.payloads.workspace import Workspace
from cerebrum.spec.bundle import Bundle
from cerebrum.store import reuse
from cerebrum.store.effects import CONTEXT
from cerebrum.store.lineage import Origin, claim_retry, origin
from cerebrum.store.workspaces import WorkspaceStore
from cerebrum.workspace.history import key_of


async def prepare_fork(services: Services, state: JobState, fork: Fork, bundle: Bundle) -> None:
    source = await origin(services.database, fork.job_id)
    if source.job.tenant != state.job.tenant:
        raise InputError("fork_refused", "A fork belongs to the same tenant as its job.")
    stages = reusable(source, fork.level, bundle)
    files = stages[-1].files if stages else Files()
    if workspace := files.workspace or await _first_workspace(services, source):
        files = files.model_copy(
            update={"workspace": await services.workspaces.adopt(state.job, workspace)}
        )
    # So that what those levels retrieved can still be cited, and a retry need not pay again.
    await reuse.copy_journals(services.database, source.job, state.job, stages)
    state.fork, state.reused, state.files = fork, stages, files


async def prepare_retry(services: Services, state: JobState, retried: str, bundle: Bundle) -> None:
    database, job = services.database, state.job
    source = await origin(database, retried)
    if source.job.tenant != job.tenant:
        raise retries.refused("A retry belongs to the same tenant as its job.")
    retries.check_retriable(source)
    retries.check_same_scenario(source, bundle)
    if workspace := await _first_workspace(services, source):
        # It keeps the branch's name too, which stored results and prompts may hold.
        store, (key, _) = WorkspaceStore(database), key_of(workspace)
        own = await store.opened(source.job.job_id, source.job.root_run) or workspace
        await store.use(key)
        workspace = workspace.model_copy(update={"branch": own.branch})
        state.files = Files(workspace=await store.assign(job.job_id, job.root_run, key, workspace))
    if other := await claim_retry(database, job, retried):
        raise retries.refused(f"'{other}' is already a retry of '{retried}'.")
    await reuse.copy_journals(database, source.job, job)
    if source.reached:  # If it had no context, then neither has the retry.
        await services.effects.note(job, CONTEXT, None, reused=True)
    job.is_retry = True
    state.retry_of, state.reused = retried, retries.finished_stages(source, bundle)


async def check_reuse(services: Services, request: steps.JournalRequest) -> retry_steps.Reuse:
    return await reuse.reuse_in(services.database, request.job, request.path)


async def find_decision(
    services: Services, request: retry_steps.DecisionRequest
) -> retry_steps.EarlierDecision:
    decision = await reuse.earlier_decision(
        services.database, request.job, request.path, request.step, request.gate
    )
    return retry_steps.EarlierDecision(decided=decision)


async def _first_workspace(services: Services, source: Origin) -> Workspace | None:
    """Return the files as they were before any level ran, even if the repository has changed.

    A fork starts from the files of a later level, and a retry from these.
    """
    while source.input and source.input.get("fork"):
        source = await origin(services.database, source.input["fork"]["job_id"])
    return await WorkspaceStore(services.database).opened(source.job.job_id, source.job.root_run)
