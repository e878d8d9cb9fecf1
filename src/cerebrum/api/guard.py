"""What a request must pass before any route sees it: a token, the rate limit, the size limit.

It stands in front of the router, so a new route is closed until its part opens it.
"""

from __future__ import annotations

import asyncio
import math
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from urllib.parse import unquote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cerebrum import limits
from cerebrum.api.backend import Backend, whole_number
from cerebrum.api.part import Part, shown
from cerebrum.api.rates import Rates
from cerebrum.api.refusals import on_error, refusal
from cerebrum.errors import CerebrumError, InputError
from cerebrum.store.tokens import Token

MAX_BODY_BYTES = 8 * limits.MIB
REQUESTS_PER_MINUTE = 1_200
_OPEN_BODY_BYTES = limits.MIB
_LINGER_S = 10


class Limits:
    def __init__(self, backend: Backend) -> None:
        env = backend.environment()
        self.body_bytes = whole_number(env, "CEREBRUM_API_MAX_BODY_BYTES", MAX_BODY_BYTES)
        self.rates = Rates(whole_number(env, "CEREBRUM_API_RATE", REQUESTS_PER_MINUTE))


class Guard:
    def __init__(
        self, app: ASGIApp, backend: Backend, parts: Sequence[Part], limits: Limits
    ) -> None:
        self._app = app
        self._backend = backend
        self._parts = parts
        self._limits = limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        scope["path"] = _routable(scope["raw_path"])
        upload = _Upload(receive)
        request = Request(scope, upload.receive)
        request.state.token = None
        try:
            admitted = await self._admit(request)
        except CerebrumError as error:
            admitted = await on_error(request, error)
        except ClientDisconnect:
            return None
        if isinstance(admitted, Response):
            return await upload.refuse(await shown(self._parts, request, admitted), send)
        upload.read = admitted
        return await self._app(scope, upload.receive, send)

    async def _admit(self, request: Request) -> bytes | Response:
        """The request's body, or the reply that it gets instead."""
        scope = request.scope
        is_open = any(fnmatchcase(scope["path"], g) for p in self._parts for g in p.open_paths)
        token = request.state.token = None if is_open else await self._identify(request)
        if not (is_open and request.method == "GET"):
            address = request.client.host if request.client else ""
            if wait_s := self._limits.rates.wait_s(token.token_id if token else f"@{address}"):
                message = f"The limit is {self._limits.rates.per_minute:,} requests a minute."
                return refusal(
                    "rate_limited", message, 429, {"Retry-After": f"{math.ceil(wait_s)}"}
                )
        if not (token or is_open):
            return self._turn_away(request)
        if b"%00" in scope["raw_path"] or b"%00" in scope["query_string"]:
            raise InputError("invalid_input", "The URL holds a NUL character. Remove it.")
        return await _body(request, self._limits.body_bytes if token else _OPEN_BODY_BYTES)

    async def _identify(self, request: Request) -> Token | None:
        for part in self._parts:
            if part.identify and (token := await part.identify(self._backend, request)):
                return token
        return None

    def _turn_away(self, request: Request) -> Response:
        for part in self._parts:
            if part.turn_away and (response := part.turn_away(request)):
                return response
        message = "Send `Authorization: Bearer TOKEN`, with a token from `cerebrum token create`."
        return refusal("unauthenticated", message, headers={"WWW-Authenticate": "Bearer"})


class _Upload:
    """A request's messages, with the body that the guard has read put back in front."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._ended = False
        self.read: bytes | None = None

    async def receive(self) -> Message:
        if self.read is not None:
            body, self.read = self.read, None
            return {"type": "http.request", "body": body}
        message = await self._receive()
        self._ended = not message.get("more_body")
        return message

    async def refuse(self, response: Response, send: Send) -> None:
        """Answer at once, but let the upload end: a client that is cut off reads no answer."""
        status, headers = response.status_code, response.raw_headers
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": response.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_S):
                while not self._ended:
                    await self.receive()
        await send({"type": "http.response.body"})


async def _body(request: Request, limit: int) -> bytes:
    too_large = InputError("body_too_large", f"The body is over the limit of {limit:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)


def _routable(raw_path: bytes) -> str:
    """Decode a path, but for `%2F` and `%25`: a job's id may hold a slash."""
    segments = (unquote(segment) for segment in raw_path.split(b"/"))
    return "/".join(segment.replace("%", "%25").replace("/", "%2F") for segment in segments)
