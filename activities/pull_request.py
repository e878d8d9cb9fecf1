"""The activities that prepare a job for a pull request, and open it after the checks."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from itertools import count

from cerebrum.activities import heartbeats
from cerebrum.activities.effects import failed_outcome, run_once
from cerebrum.activities.services import Services
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.integrations.forges import pull_requests
from cerebrum.integrations.forges.client import ForgeClient
from cerebrum.integrations.forges.descriptions import Description
from cerebrum.integrations.forges.repositories import find_repository
from cerebrum.payloads.activities.effects import EffectResult, Outage
from cerebrum.payloads.activities.pull_request import (
    PULL_REQUEST_EFFECT,
    REVIEW_EFFECT,
    OpenPullRequest,
    PreparePullRequest,
)
from cerebrum.payloads.state.job import JobRef
from cerebrum.payloads.value import Value
from cerebrum.payloads.workspace import Upstream
from cerebrum.policy.pull_requests import outdated_checks
from cerebrum.store.jobs.total_cost import cost_with_retried_jobs
from cerebrum.store.journal.effects import Effect
from cerebrum.tools.http_requests import ServiceDown
from cerebrum.util.values import as_text
from cerebrum.workspace import local_clones, projects, remotes, sources
from cerebrum.workspace.git import GitError

_Work = Callable[[], Awaitable[EffectResult]]


async def prepare(services: Services, request: PreparePullRequest) -> EffectResult:
    """Check that the pull request can be opened, before any model is paid. Then clone."""
    job, project = request.job, request.project
    assert project.repo is not None
    heartbeats.report_progress("Preparing the workspace")
    repo, start, local = project.repo, project.ref and project.ref.removeprefix("refs/heads/"), None
    # A retry, a fork or a reset keeps its destination, even if a local clone has changed branch.
    opened = await services.workspaces.opened(job)
    if pinned := opened and opened.upstream:
        repo = pinned.repo
    elif projects.is_local(repo):
        local = await local_clones.read_branch(repo, start)
        repo, start = local.origin, local.name
    client = _client(services, job, repo)

    async def work() -> EffectResult:
        if pinned:
            await client.check_may_push()
        own_branch = projects.branch_for(job.job_id)
        upstream = pinned or await pull_requests.choose_upstream(client, start, own_branch)
        result = EffectResult()
        if project.review_comments:
            result = await _read_reviews(services, request, client, upstream)
        if not result.error:
            clone = partial(sources.clone_branch, client.repository.remote, upstream.branch, local)
            await services.workspaces.open(job, project, clone, upstream)
        return result

    return await _reporting_outages(client, work)


async def publish(services: Services, request: OpenPullRequest) -> EffectResult:
    job, workspace = request.job, request.workspace
    assert workspace.upstream is not None
    if not await services.workspaces.has_changes(workspace):
        return EffectResult()
    await _require_current_checks(services, request)
    client = _client(services, job, workspace.upstream.repo)

    async def work() -> EffectResult:
        prompt = as_text(await services.blobs.load(request.prompt))
        cost = await cost_with_retried_jobs(services.database, job.root_id)
        description = Description(
            job.root_id, workspace.commit, prompt, request.checks, cost, job.is_retry
        )
        push = partial(services.workspaces.push, workspace, client.repository.remote)
        opened = await pull_requests.publish(client, workspace, description, push)
        return EffectResult(output=Value.of({"url": opened.url, "number": opened.number}))

    heartbeats.report_progress("Opening the pull request")
    effect = Effect(job, request.path, None, PULL_REQUEST_EFFECT, None, True, workspace.commit)
    return await _run_unless_done(services, effect, client, work)


def _client(services: Services, job: JobRef, repo: str) -> ForgeClient:
    return pull_requests.client_of(find_repository(repo, job.tenant, services.env))


async def _read_reviews(
    services: Services, request: PreparePullRequest, client: ForgeClient, upstream: Upstream
) -> EffectResult:
    """Add review comments to the prompt. It is journaled, so that a retry reuses its answers."""

    async def work() -> EffectResult:
        prompt = as_text(await services.blobs.load(request.prompt))
        whole = await pull_requests.with_review_comments(client, upstream, prompt)
        return EffectResult(output=await services.blobs.pack(whole))

    effect = Effect(request.job, f"{request.path}/review", None, REVIEW_EFFECT, None, True)
    return await _run_unless_done(services, effect, client, work)


async def _require_current_checks(services: Services, request: OpenPullRequest) -> None:
    verifiers = (await services.plugins(request.job)).verifiers
    read_files = [
        name for name, each in verifiers.items() if each.reads_workspace or each.runs_code
    ]
    if outdated := outdated_checks(request.checks, request.workspace, read_files):
        names = ", ".join(check.label for check in outdated)
        raise pull_requests.refused(f"The files changed after these checks ran: {names}.")


async def _run_unless_done(
    services: Services, effect: Effect, client: ForgeClient, work: _Work
) -> EffectResult:
    """Run `work` on one worker at a time, unless it has succeeded. Each failure keeps its row."""
    has_run = False

    async def attempt() -> EffectResult:
        nonlocal has_run
        has_run = True
        return await _reporting_outages(client, work)

    for tries in count(1):
        path = effect.path if tries == 1 else f"{effect.path}+{tries}"
        result = await run_once(services, replace(effect, path=path), attempt)
        if has_run or not result.error:
            break
    return result


async def _reporting_outages(client: ForgeClient, work: _Work) -> EffectResult:
    try:
        return await work()
    except ServiceDown as error:
        reason, outage = str(error), error.outage
    except GitError as error:
        reason = f"git said: {error.stderr}"
        outage = Outage(service="") if remotes.is_transient(error) else None
    repository = client.repository
    message = f"{repository.url} failed: {reason.rstrip('.')}."
    result = failed_outcome(CerebrumError(ErrorCode.FORGE_FAILED, message))
    result.outage = outage and outage.model_copy(update={"service": repository.forge.url})
    return result
