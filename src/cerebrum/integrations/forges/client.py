"""The base class of the clients of forges (GitHub, GitLab, Gitea), with their shared HTTP code."""

import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Literal, TypeVar

from pydantic import TypeAdapter, ValidationError

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.integrations.forges.repositories import ForgeRepository
from cerebrum.llm.errors import parse_retry_after
from cerebrum.payloads.activities.effects import Outage
from cerebrum.tools import http_requests
from cerebrum.tools.http_requests import HttpReply, ServiceDown

T = TypeVar("T")

_TIMEOUT_S = 60
_MAX_PAGES = 100
_SECONDARY_LIMIT_S = 60


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str
    state: Literal["open", "closed", "merged"]
    base: str
    commit: str | None
    body: str


@dataclass(frozen=True)
class Comment:
    author: str
    text: str
    at: datetime
    path: str | None = None
    line: int | None = None


class ForgeRefusal(CerebrumError):
    """The forge answered, and waiting would not change its answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(ErrorCode.FORGE_FAILED, message)
        self.status = status


class ForgeClient(ABC):
    """One repository's API. A method raises `ServiceDown` or `ForgeRefusal` if it fails."""

    page_size_parameter: ClassVar[str] = "per_page"
    page_size: ClassVar[int] = 100

    def __init__(self, repository: ForgeRepository) -> None:
        self.repository = repository

    @property
    @abstractmethod
    def api_url(self) -> str:
        """The repository's address in the API."""

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.repository.token}"}

    @abstractmethod
    async def default_branch(self) -> str | None:
        """Raise if the repository takes no pull requests."""

    @abstractmethod
    async def find(self, branch: str, base: str | None = None) -> PullRequest | None:
        """Return the open pull request from this branch, or else its latest. `base` is a hint."""

    @abstractmethod
    async def get(self, number: int) -> PullRequest: ...

    @abstractmethod
    async def create(self, branch: str, base: str, title: str, body: str) -> PullRequest: ...

    @abstractmethod
    async def comments(self, number: int) -> list[Comment]:
        """Return the comments of the conversation, whoever wrote them."""

    @abstractmethod
    async def add_comment(self, number: int, text: str) -> None: ...

    @abstractmethod
    async def review_comments(self, number: int) -> list[Comment]:
        """Return the reviews and unresolved comments of the repository's own people."""

    async def check_may_push(self) -> None:
        """Ask as `git push` first does. The API gives the user's rights, but not the token's."""
        remote = self.repository.remote
        url = f"{remote.url}/info/refs?service=git-receive-pack"
        headers = {"Authorization": remote.authorization}
        reply = await http_requests.exchange("GET", url, _TIMEOUT_S, headers=headers)
        self._check(reply, "push to")

    async def read(self, shape: type[T], path: str = "", **query: str | int) -> T:
        return self._parse(shape, await self._send("GET", path, "read", params=query))

    async def post(self, shape: type[T], path: str, action: str, **fields: str) -> T:
        return self._parse(shape, await self._send("POST", path, action, json=fields))

    async def pages(self, shape: type[list[T]], path: str, **query: str | int) -> AsyncIterator[T]:
        """Yield a list's items. Each page's URL is built here, as a link could lead elsewhere."""
        for page in range(1, _MAX_PAGES + 1):
            params = {**query, self.page_size_parameter: self.page_size, "page": page}
            reply = await self._send("GET", path, "read", params=params)
            for item in self._parse(shape, reply):
                yield item
            if 'rel="next"' not in reply.headers.get("link", ""):
                return

    def closed_to_pull_requests(self) -> ForgeRefusal:
        return ForgeRefusal(f"{self.repository.url} is archived, or has pull requests turned off.")

    async def _send(self, method: str, path: str, action: str, **options: Any) -> HttpReply:
        url = self.api_url + path
        reply = await http_requests.request(
            method, url, _TIMEOUT_S, headers=self.headers, **options
        )
        self._check(reply, action)
        return reply

    def _check(self, reply: HttpReply, action: str) -> None:
        if reply.ok:
            return
        if outage := _rate_limit(reply) or reply.outage:
            raise ServiceDown(f"it answered {reply.summary}", outage)
        variable = self.repository.forge.token_variable
        advice = ""
        if reply.status in (401, 403, 404):
            advice = f" Check the address, and that the token in {variable} is valid and may write."
        elif 300 <= reply.status < 400:
            advice = (
                " A redirect is not followed. If the repository has moved, use its new address."
            )
        message = f"Cannot {action} {self.repository.url}: {reply.summary}.{advice}"
        raise ForgeRefusal(message, reply.status)

    def _parse(self, shape: type[T], reply: HttpReply) -> T:
        try:
            return TypeAdapter(shape).validate_json(reply.body)
        except ValidationError:
            forge = self.repository.forge
            raise ForgeRefusal(
                f"{forge.url} did not answer as {forge.kind} does. Check the forge's `kind` and "
                f"`url`. It said: {reply.summary}"
            ) from None


def open_or_latest(found: list[PullRequest]) -> PullRequest | None:
    return max(found, key=lambda each: (each.state == "open", each.number), default=None)


def _rate_limit(reply: HttpReply) -> Outage | None:
    """GitHub also throttles with a 403, and may give the time of the reset in place of a wait."""
    headers = reply.headers
    wait_s = parse_retry_after(headers.get("retry-after"))
    reset = headers.get("x-ratelimit-reset", "")
    if wait_s is None and headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        wait_s = max(0.0, int(reset) - time.time())
    if wait_s is None and "rate limit" in reply.text.lower():
        wait_s = _SECONDARY_LIMIT_S
    if reply.status not in (403, 429) or wait_s is None:
        return None
    return Outage(service="", throttled=True, retry_after_s=wait_s)
