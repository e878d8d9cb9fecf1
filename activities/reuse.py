"""Gives a fork or a retry the results that it reuses from the earlier job."""

from cerebrum.activities.services import Services
from cerebrum.activities.steps import events_for_retry
from cerebrum.errors import ErrorCode, InputError
from cerebrum.jobs import retry
from cerebrum.jobs.fork import reusable_stages
from cerebrum.payloads.activities import core, job_retry
from cerebrum.payloads.job import Fork
from cerebrum.payloads.state.job import JobState, SessionTurn
from cerebrum.payloads.value import Value
from cerebrum.payloads.workspace import WorkingFiles, Workspace
from cerebrum.spec.bundle import Bundle
from cerebrum.store.jobs.lineage import SourceJob, claim_retry, load_source_job
from cerebrum.store.journal import reuse
from cerebrum.store.journal.effects import CONTEXT_EFFECT
from cerebrum.store.workspaces import WorkspaceStore
from cerebrum.workspace.history import parse_snapshot


async def prepare_fork(services: Services, state: JobState, fork: Fork, bundle: Bundle) -> None:
    source = await load_source_job(services.database, fork.job_id)
    if source.job.tenant != state.job.tenant:
        raise InputError(ErrorCode.FORK_REFUSED, "A fork belongs to the same tenant as its job.")
    stages = reusable_stages(source, fork.level, bundle)
    files = stages[-1].files if stages else WorkingFiles()
    if workspace := files.workspace or await _first_workspace(services, source):
        if source.has_pushed and workspace.upstream:
            # That job has moved the branch on, so the fork needs a pull request of its own.
            upstream = workspace.upstream.model_copy(update={"number": None})
            workspace = workspace.model_copy(update={"upstream": upstream})
        files = files.model_copy(
            update={"workspace": await services.workspaces.adopt(state.job, workspace)}
        )
    # So that what those levels retrieved can still be cited, and a retry need not pay again.
    await reuse.copy_journals(services.database, source.job, state.job, stages)
    state.fork, state.reused, state.files = fork, stages, files
    state.turn, state.history = None, _history(source)


async def prepare_retry(services: Services, state: JobState, retried: str, bundle: Bundle) -> None:
    database, job = services.database, state.job
    source = await load_source_job(database, retried)
    if source.job.tenant != job.tenant:
        raise retry.refused("A retry belongs to the same tenant as its job.")
    retry.check_retriable(source)
    retry.check_same_scenario(source, bundle)
    if workspace := await _first_workspace(services, source):
        # It keeps the branch's name too, which stored results and prompts may hold.
        store, (key, _) = WorkspaceStore(database), parse_snapshot(workspace)
        own = await store.opened(source.job.job_id, source.job.root_run) or workspace
        await store.use(key)
        workspace = workspace.model_copy(update={"branch": own.branch})
        state.files = WorkingFiles(
            workspace=await store.assign(job.job_id, job.root_run, key, workspace)
        )
    if other := await claim_retry(database, job, retried):
        raise retry.refused(f"'{other}' is already a retry of '{retried}'.")
    await reuse.copy_journals(database, source.job, job)
    # If it had no context, then neither has the retry. The Brain retrieves after its first levels.
    if source.reached and not state.brain:
        await services.effects.record_read(job, CONTEXT_EFFECT, None, reused=True)
    if source.input is not None:
        turn = source.input.get("turn")
        state.turn = SessionTurn(number=turn["number"]) if turn and state.session else None
        state.history = _history(source)
    job.is_retry = True
    state.inbox.unread = await events_for_retry(services, retried)
    state.retry_of, state.reused = retried, retry.finished_stages(source, bundle)


async def check_reuse(services: Services, request: core.JournalRequest) -> job_retry.ReuseCheck:
    return await reuse.find_reuse(services.database, request.job, request.path)


async def find_decision(
    services: Services, request: job_retry.DecisionQuery
) -> job_retry.EarlierDecision:
    decision = await reuse.earlier_decision(
        services.database, request.job, request.path, request.step, request.gate
    )
    return job_retry.EarlierDecision(decided=decision)


def _history(source: SourceJob) -> Value | None:
    stored = (source.input or {}).get("history")
    return Value(**stored) if stored else None


async def _first_workspace(services: Services, source: SourceJob) -> Workspace | None:
    """Return the files as they were before any level ran, even if the repository has changed.

    A fork starts from the files of a later level, and a retry from these.
    """
    while source.input and source.input.get("fork"):
        source = await load_source_job(services.database, source.input["fork"]["job_id"])
    return await WorkspaceStore(services.database).opened(source.job.job_id, source.job.root_run)
