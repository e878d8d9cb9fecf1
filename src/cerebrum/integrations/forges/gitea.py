"""The API of Gitea and Forgejo, which follows GitHub's except in what is here."""

from urllib.parse import quote

from pydantic import AliasPath, BaseModel, Field

from cerebrum.integrations.forges.client import Comment, ForgeRefusal, PullRequest, open_or_latest
from cerebrum.integrations.forges.github import CommentReply, GitHubClient, PullReply
from cerebrum.payloads.activities.effects import Outage
from cerebrum.tools.http_requests import ServiceDown


class _GiteaUser(BaseModel):
    login: str


class _GiteaRepository(BaseModel):
    empty: bool = False
    may_push: bool = Field(True, validation_alias=AliasPath("permissions", "push"))


class _GiteaReview(CommentReply):
    dismissed: bool = False
    comments_count: int = 0


class _GiteaLineComment(CommentReply):
    line: int | None = Field(None, validation_alias="position")
    resolver: _GiteaUser | None = None


class GiteaClient(GitHubClient):
    page_size_parameter = "limit"
    page_size = 50

    @property
    def api_url(self) -> str:
        forge = self.repository.forge
        return f"{forge.api_url or f'{forge.url}/api/v1'}/repos/{self.repository.path}"

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"token {self.repository.token}"}

    async def default_branch(self) -> str | None:
        """For a second or two after the first push, Gitea's API still sees an empty repository."""
        if (await self.read(_GiteaRepository)).empty and await self.repository.remote.heads():
            raise ServiceDown("it has not yet processed the first push", Outage(service=""))
        return await super().default_branch()

    async def check_may_push(self) -> None:
        """Gitea lets a user who may only read begin a push, so that user's rights count too."""
        await super().check_may_push()
        if not (await self.read(_GiteaRepository)).may_push:
            url, variable = self.repository.url, self.repository.forge.token_variable
            raise ForgeRefusal(f"Cannot push to {url}: the owner of {variable} may only read it.")

    async def find(self, branch: str, base: str | None = None) -> PullRequest | None:
        if base:
            return await self._find_by_base(branch, base)
        # The list has no filter for the head, and a long one is slow.
        for state in ("open", "closed"):
            async for each in self.pages(list[PullReply], "/pulls", state=state):
                if each.is_from(branch):
                    return each.pull_request()
        return None

    async def review_comments(self, number: int) -> list[Comment]:
        found = await self.comments(number)
        async for review in self.pages(list[_GiteaReview], f"/pulls/{number}/reviews"):
            if review.state == "PENDING" or review.dismissed:
                continue
            found += review.comments()
            if review.comments_count:
                path = f"/pulls/{number}/reviews/{review.id}/comments"
                on_lines = await self.read(list[_GiteaLineComment], path)
                found += [c for each in on_lines if not each.resolver for c in each.comments()]
        # Those who can be assigned are the writers. Only an admin may ask for a user's rights.
        writers = {user.login for user in await self.read(list[_GiteaUser], "/assignees")}
        return [comment for comment in found if comment.author in writers]

    async def _find_by_base(self, branch: str, base: str) -> PullRequest | None:
        """Also look among the newest: its base may have changed, and old servers lack the route."""
        newest = await self.read(list[PullReply], "/pulls", state="all", limit=10)
        try:
            newest.append(await self.read(PullReply, f"/pulls/{quote(base, safe='')}/{branch}"))
        except ForgeRefusal as refusal:
            if refusal.status != 404:
                raise
        return open_or_latest([each.pull_request() for each in newest if each.is_from(branch)])
