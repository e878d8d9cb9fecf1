"""Choosing where a job's pull request goes, and opening it or adding to it once.

The forge is the record: each step first looks for its own result there, so any can be repeated.
"""

from collections.abc import Awaitable, Callable

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.integrations.forges.client import ForgeClient, ForgeRefusal, PullRequest
from cerebrum.integrations.forges.descriptions import Description, is_by_cerebrum, review_request
from cerebrum.integrations.forges.gitea import GiteaClient
from cerebrum.integrations.forges.github import GitHubClient
from cerebrum.integrations.forges.gitlab import GitLabClient
from cerebrum.integrations.forges.repositories import ForgeRepository
from cerebrum.payloads.workspace import Upstream, Workspace
from cerebrum.tools.forges import ForgeKind
from cerebrum.workspace import projects

_CLIENTS: dict[ForgeKind, type[ForgeClient]] = {
    "github": GitHubClient,
    "gitlab": GitLabClient,
    "gitea": GiteaClient,
    "forgejo": GiteaClient,
}


def client_of(repository: ForgeRepository) -> ForgeClient:
    return _CLIENTS[repository.forge.kind](repository)


async def choose_upstream(client: ForgeClient, start: str | None, own_branch: str) -> Upstream:
    """Return where the work of a job that begins at the branch `start` goes."""
    repository, default = client.repository, await client.default_branch()
    await client.check_may_push()
    start = start or default or "main"
    # Only a job's branch is ever added to. Any other becomes the base of a new pull request.
    is_a_jobs = start.startswith(projects.BRANCH_PREFIX) and start != default
    if is_a_jobs and (earlier := await client.find(start)):
        _require_open(earlier)
        await client.comments(earlier.number)  # Gitea's tokens have another scope for these.
        return Upstream(repo=repository.url, branch=start, number=earlier.number)
    folder = projects.BRANCH_PREFIX.rstrip("/")
    heads = await repository.remote.heads(start, own_branch, folder)
    if start not in heads:
        raise projects.invalid(
            f"A pull request goes into a branch, and {repository.url} has none named '{start}'. "
            "Push it, or check `ref`."
        )
    if folder in heads:
        raise refused(f"{repository.url} has a branch '{folder}', so git cannot add {own_branch}.")
    if own_branch in heads or await client.find(own_branch, start):
        raise refused(
            f"{repository.url} has had a branch {own_branch} already. Give the job another id, "
            f"or add to that branch with --ref {own_branch}."
        )
    return Upstream(repo=repository.url, branch=start)


async def with_review_comments(client: ForgeClient, upstream: Upstream, prompt: str) -> str:
    if upstream.number is None:
        raise projects.invalid(
            "`review_comments` needs the branch of a job's open pull request as `ref`, "
            f"and '{upstream.branch}' is not one."
        )
    comments = [c for c in await client.review_comments(upstream.number) if not is_by_cerebrum(c)]
    if not (comments or prompt.strip()):
        raise refused("The pull request has no open comment by the repository's own people.")
    own = filter(is_by_cerebrum, await client.comments(upstream.number))
    return review_request(prompt, comments, max(own, key=lambda each: each.at, default=None))


async def publish(
    client: ForgeClient,
    workspace: Workspace,
    description: Description,
    push: Callable[[], Awaitable[None]],
) -> PullRequest:
    """Push the commit, and describe it in a new pull request or in a comment on the branch's."""
    upstream, branch = workspace.upstream, workspace.branch
    assert upstream is not None
    if upstream.number is None:
        found = await client.find(branch, upstream.branch)
    else:
        found = await client.get(upstream.number)
    if found and found.state != "open":
        if found.commit != workspace.commit and not await _is_described(client, found, description):
            _require_open(found)
        return found  # Pushing would bring back a branch that was deleted with the merge.
    await push()
    if found is None:
        try:
            return await client.create(branch, upstream.branch, description.title, description.body)
        except ForgeRefusal:  # An earlier request that got no answer may have just been served.
            if (found := await client.find(branch, upstream.branch)) is None:
                raise
    if not await _is_described(client, found, description):
        await client.add_comment(found.number, description.comment)
    return found


def refused(message: str) -> CerebrumError:
    return CerebrumError(ErrorCode.PULL_REQUEST_REFUSED, message)


async def _is_described(client: ForgeClient, found: PullRequest, description: Description) -> bool:
    return description.commit in found.body or description.is_among(
        await client.comments(found.number)
    )


def _require_open(found: PullRequest) -> None:
    if found.state != "open":
        reopen = "Reopen it, or start" if found.state == "closed" else "Start"
        raise refused(
            f"The pull request {found.url} is {found.state}, so nothing is added to it. "
            f"{reopen} a new job with --ref {found.base}."
        )
