"""GitHub's REST API, on github.com and Enterprise."""

from datetime import datetime
from urllib.parse import urlsplit

from pydantic import AliasChoices, AliasPath, BaseModel, Field

from cerebrum.integrations.forges.client import Comment, ForgeClient, PullRequest, open_or_latest

_OWN_PEOPLE = ("OWNER", "MEMBER", "COLLABORATOR")


class _RepositoryReply(BaseModel):
    default_branch: str | None
    archived: bool = False
    has_pull_requests: bool = True


class PullReply(BaseModel):
    number: int
    html_url: str
    state: str = "open"
    merged_at: str | None = None
    body: str | None = None
    base: str = Field("", validation_alias=AliasPath("base", "ref"))
    base_repo: str | None = Field(None, validation_alias=AliasPath("base", "repo", "full_name"))
    branch: str = Field("", validation_alias=AliasPath("head", "ref"))
    label: str = Field("", validation_alias=AliasPath("head", "label"))
    commit: str | None = Field(None, validation_alias=AliasPath("head", "sha"))
    head_repo: str | None = Field(None, validation_alias=AliasPath("head", "repo", "full_name"))

    def is_from(self, branch: str) -> bool:
        """Anyone's fork can have a branch of that name. Gitea keeps a deleted one's as `label`."""
        return branch in (self.branch, self.label) and self.head_repo == self.base_repo

    def pull_request(self) -> PullRequest:
        is_open = self.state == "open"
        return PullRequest(
            self.number,
            self.html_url,
            "open" if is_open else "merged" if self.merged_at else "closed",
            self.base,
            self.commit,
            self.body or "",
        )


class CommentReply(BaseModel):
    """A comment, a comment on a line, or a review."""

    id: int = 0
    author: str = Field("", validation_alias=AliasPath("user", "login"))
    author_association: str = ""
    body: str | None = None
    at: datetime | None = Field(None, validation_alias=AliasChoices("created_at", "submitted_at"))
    state: str = ""
    path: str | None = None
    line: int | None = None

    def comments(self) -> list[Comment]:
        """Return it as a comment, unless it is empty, a draft, or was dismissed."""
        if not (self.body and self.at) or self.state in ("PENDING", "DISMISSED"):
            return []
        return [Comment(self.author, self.body, self.at, self.path, self.line)]


class GitHubClient(ForgeClient):
    @property
    def api_url(self) -> str:
        forge = self.repository.forge
        host = urlsplit(forge.url).hostname or ""
        is_cloud = host == "github.com" or host.endswith(".ghe.com")
        usual = f"https://api.{host}" if is_cloud else f"{forge.url}/api/v3"
        return f"{forge.api_url or usual}/repos/{self.repository.path}"

    @property
    def headers(self) -> dict[str, str]:
        return super().headers | {"Accept": "application/vnd.github+json"}

    async def default_branch(self) -> str | None:
        found = await self.read(_RepositoryReply)
        if found.archived or not found.has_pull_requests:
            raise self.closed_to_pull_requests()
        return found.default_branch

    async def find(self, branch: str, base: str | None = None) -> PullRequest | None:
        head = f"{self.repository.path.partition('/')[0]}:{branch}"
        listed = self.pages(list[PullReply], "/pulls", head=head, state="all")
        return open_or_latest(
            [each.pull_request() async for each in listed if each.is_from(branch)]
        )

    async def get(self, number: int) -> PullRequest:
        return (await self.read(PullReply, f"/pulls/{number}")).pull_request()

    async def create(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        fields = {"head": branch, "base": base, "title": title, "body": body}
        created = await self.post(PullReply, "/pulls", "open a pull request on", **fields)
        return created.pull_request()

    async def comments(self, number: int) -> list[Comment]:
        listed = self.pages(list[CommentReply], f"/issues/{number}/comments")
        return [comment async for each in listed for comment in each.comments()]

    async def add_comment(self, number: int, text: str) -> None:
        await self.post(object, f"/issues/{number}/comments", "comment on", body=text)

    async def review_comments(self, number: int) -> list[Comment]:
        found = []
        pull = f"/pulls/{number}"
        for path in (f"/issues/{number}/comments", f"{pull}/reviews", f"{pull}/comments"):
            async for each in self.pages(list[CommentReply], path):
                if each.author_association in _OWN_PEOPLE:
                    found += each.comments()
        return found
