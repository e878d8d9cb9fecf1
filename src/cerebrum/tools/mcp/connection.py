"""A connection to one MCP server, which is kept open between calls."""

import asyncio
import logging
import os
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from contextvars import Context, ContextVar
from pathlib import Path
from typing import TextIO

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from cerebrum.payloads.activities.effects import Outage
from cerebrum.tools import http_requests
from cerebrum.tools.config import McpServer
from cerebrum.util import secrets
from cerebrum.util.text import clip, printable

OPEN_S = 60
LIST_S = 20
_MAX_PAGES = 1_000
_LINE_CHARS = 64_000
_NO_CONNECTION = (httpx2.ConnectError, httpx2.ConnectTimeout)

_log = logging.getLogger(__name__)
# The SDK sends each request in its caller's context, so concurrent calls each get their own list.
responses: ContextVar[list[httpx2.Response] | None] = ContextVar("responses", default=None)


class McpConnection:
    """Runs the SDK's client in a dedicated task, as it must be entered and exited in one task."""

    def __init__(self, name: str, server: McpServer, folder: Path) -> None:
        self.server = server
        self.tools: dict[str, types.Tool] = {}
        self.listed_at = 0.0
        self.calls = 0
        self.outage: Outage | None = None
        """Set if opening failed for a reason that is probably transient."""
        self._last_response: httpx2.Response | None = None
        self._name = name
        self._folder = folder
        self._client: Client | None = None
        self._failure = "it was closed"
        self._stderr: deque[str] = deque(maxlen=5)
        self._status_note = ""
        self._opened = asyncio.Event()
        self._closing = asyncio.Event()
        self.retired = False
        self.task = asyncio.create_task(self._run(), context=Context())

    async def client(self) -> Client:
        await self._opened.wait()
        if self._client is None:
            raise ConnectionError(self._failure)
        return self._client

    @asynccontextmanager
    async def use(self) -> AsyncIterator[Client]:
        self.calls += 1
        try:
            yield await self.client()
        finally:
            self.calls -= 1
            if self.retired:
                self.retire()

    async def refresh_tools(self) -> None:
        await self._list_tools(await self.client())

    def retire(self) -> None:
        """Close the connection once the running calls have ended."""
        self.retired = True
        if not self.calls:
            self._closing.set()

    def close(self) -> None:
        self.retired = True
        self._closing.set()
        if not self._opened.is_set():
            self.task.cancel()

    def describe_error(self, error: BaseException) -> str:
        error = _first_error(error)
        cause = "no answer in time" if isinstance(error, TimeoutError) else str(error)
        stderr = f"; it printed: {' | '.join(self._stderr.copy())}" if self._stderr else ""
        text = f"{cause or type(error).__name__}{self._status_note}{stderr}"
        return printable(clip(secrets.redact_error(text), 1_500))

    def find_outage(
        self, error: BaseException, response: httpx2.Response | None, *, is_safe: bool
    ) -> Outage | None:
        """Return the outage that caused a failed request, if the request may be sent again."""
        service = f"The MCP server {self._name!r}"
        if response is not None and response.is_error:
            # Only 429 shows that a call had no effect. Proxies answer 503 when they lose a reply.
            if not is_safe and response.status_code != 429:
                return None
            retry_after = response.headers.get("retry-after")
            return http_requests.outage_of(service, response.status_code, retry_after)
        error = _first_error(error)
        cause = error if isinstance(error, httpx2.HTTPError) else error.__cause__
        never_sent = response is None and isinstance(cause, _NO_CONNECTION)
        is_lost = isinstance(cause, httpx2.NetworkError | httpx2.RemoteProtocolError)
        return Outage(service=service) if never_sent or (is_safe and is_lost) else None

    async def _run(self) -> None:
        try:
            async with asyncio.timeout(OPEN_S) as opening, AsyncExitStack() as stack:
                client = await self._connect(stack)
                await self._list_tools(client)
                opening.reschedule(None)
                self._client = client
                self._opened.set()
                await self._closing.wait()
        except Exception as error:
            self._failure = self.describe_error(error)
            self.outage = self.find_outage(error, self._last_response, is_safe=True)
        finally:
            self._client, self.retired = None, True
            self._opened.set()

    async def _connect(self, stack: AsyncExitStack) -> Client:
        server = self.server
        if server.url:
            http_requests.keep_urls_out_of_logs()
            http = await asyncio.to_thread(http_requests.new_client, server.url)
            http.headers.update(server.headers)
            http.event_hooks["response"].append(self._record_status)
            await stack.enter_async_context(http)
            transport = streamable_http_client(
                server.url, http_client=http, keep_open_on_network_error=True
            )
        else:
            # The SDK adds only HOME, PATH and the like, so no other key reaches the server.
            parameters = StdioServerParameters(
                command=os.path.expanduser(server.command or ""),  # noqa: PTH111 (keeps "./")
                args=server.args,
                env=server.env,
                cwd=self._folder,
            )
            transport = stdio_client(parameters, stack.enter_context(self._stderr_pipe()))
        return await stack.enter_async_context(Client(transport, cache=None))

    async def _list_tools(self, client: Client) -> None:
        tools: dict[str, types.Tool] = {}
        cursor = None
        async with asyncio.timeout(LIST_S):
            for _ in range(_MAX_PAGES):
                page = await client.list_tools(cursor=cursor)
                tools |= {tool.name: tool for tool in page.tools}
                if not (cursor := page.next_cursor):
                    self.tools, self.listed_at = tools, time.monotonic()
                    return
        raise ValueError(f"its list of tools is longer than {_MAX_PAGES:,} pages")

    async def _record_status(self, response: httpx2.Response) -> None:
        """Record the HTTP status, such as 401, which the SDK's errors omit."""
        if response.request.method == "POST":
            self._last_response = response
            if (collected := responses.get()) is not None:
                collected.append(response)
            self._status_note = f" (HTTP {response.status_code})" if response.is_error else ""

    @contextmanager
    def _stderr_pipe(self) -> Iterator[TextIO]:
        """Yield a pipe that redacts the server's stderr for the log, as it may contain keys."""
        reading, writing = os.pipe()

        def drain() -> None:
            with os.fdopen(reading, errors="replace") as pipe:
                while line := pipe.readline(_LINE_CHARS):
                    if text := clip(secrets.redact_error(line.strip()), 300):
                        self._stderr.append(text)
                        _log.info("MCP server %s: %s", self._name, printable(text))

        threading.Thread(target=drain, name="mcp-stderr", daemon=True).start()
        with os.fdopen(writing, "w") as pipe:
            yield pipe


def _first_error(error: BaseException) -> BaseException:
    return _first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
