"""GitLab's REST API, in which a pull request is a merge request and a comment is a note."""

from datetime import datetime
from urllib.parse import quote

from pydantic import AliasChoices, AliasPath, BaseModel, Field

from cerebrum.integrations.forges.client import (
    Comment,
    ForgeClient,
    ForgeRefusal,
    PullRequest,
    open_or_latest,
)

_DEVELOPER = 30


class _ProjectReply(BaseModel):
    default_branch: str | None = None
    archived: bool = False
    merge_requests_access_level: str = "enabled"


class _MergeRequestReply(BaseModel):
    iid: int
    web_url: str
    state: str = "opened"
    description: str | None = None
    sha: str | None = None
    source_branch: str = ""
    target_branch: str = ""
    source_project_id: int | None = None
    target_project_id: int | None = None

    def is_from(self, branch: str) -> bool:
        return self.source_branch == branch and self.source_project_id == self.target_project_id

    def pull_request(self) -> PullRequest:
        is_open = self.state == "opened"
        return PullRequest(
            self.iid,
            self.web_url,
            "open" if is_open else "closed" if self.state == "closed" else "merged",
            self.target_branch,
            self.sha,
            self.description or "",
        )


class _NoteReply(BaseModel):
    author: str = Field("", validation_alias=AliasPath("author", "username"))
    author_id: int = Field(0, validation_alias=AliasPath("author", "id"))
    body: str
    created_at: datetime
    system: bool = False
    internal: bool | None = Field(None, validation_alias=AliasChoices("internal", "confidential"))
    resolved: bool | None = None
    path: str | None = Field(None, validation_alias=AliasPath("position", "new_path"))
    line: int | None = Field(None, validation_alias=AliasPath("position", "new_line"))

    def comment(self) -> Comment:
        return Comment(self.author, self.body, self.created_at, self.path, self.line)


class _MemberReply(BaseModel):
    access_level: int


class GitLabClient(ForgeClient):
    @property
    def api_url(self) -> str:
        forge, project = self.repository.forge, quote(self.repository.path, safe="")
        return f"{forge.api_url or f'{forge.url}/api/v4'}/projects/{project}"

    async def default_branch(self) -> str | None:
        found = await self.read(_ProjectReply)
        if found.archived or found.merge_requests_access_level == "disabled":
            raise self.closed_to_pull_requests()
        return found.default_branch

    async def find(self, branch: str, base: str | None = None) -> PullRequest | None:
        query = {"source_branch": branch, "state": "all"}
        listed = self.pages(list[_MergeRequestReply], "/merge_requests", **query)
        return open_or_latest(
            [each.pull_request() async for each in listed if each.is_from(branch)]
        )

    async def get(self, number: int) -> PullRequest:
        return (await self.read(_MergeRequestReply, f"/merge_requests/{number}")).pull_request()

    async def create(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        created = await self.post(
            _MergeRequestReply,
            "/merge_requests",
            "open a merge request on",
            source_branch=branch,
            target_branch=base,
            title=title,
            description=body,
        )
        return created.pull_request()

    async def comments(self, number: int) -> list[Comment]:
        return [note.comment() for note in await self._notes(number)]

    async def add_comment(self, number: int, text: str) -> None:
        await self.post(object, f"/merge_requests/{number}/notes", "comment on", body=text)

    async def review_comments(self, number: int) -> list[Comment]:
        # The job quotes its request in a comment, which would make an internal note public.
        notes = [n for n in await self._notes(number) if not (n.resolved or n.internal)]
        authors = sorted({note.author_id for note in notes})
        writers = [author for author in authors if await self._may_push(author)]
        return [note.comment() for note in notes if note.author_id in writers]

    async def _notes(self, number: int) -> list[_NoteReply]:
        listed = self.pages(list[_NoteReply], f"/merge_requests/{number}/notes")
        return [note async for note in listed if not note.system]

    async def _may_push(self, user_id: int) -> bool:
        try:
            member = await self.read(_MemberReply, f"/members/all/{user_id}")
        except ForgeRefusal as refusal:
            if refusal.status != 404:
                raise
            return False
        return member.access_level >= _DEVELOPER
