"""What one part of the server, such as the JSON API or the web pages, adds to it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Request, Response

from cerebrum.api.backend import Backend
from cerebrum.store.tokens import Token


@dataclass(frozen=True)
class Part:
    routers: tuple[APIRouter, ...]
    open_paths: tuple[str, ...] = ()
    """Globs for the paths that answer without a token. Every other path needs one."""
    identify: Callable[[Backend, Request], Awaitable[Token | None]] | None = None
    """A way to show a token. It may refuse with an InputError, and must not read the body."""
    turn_away: Callable[[Request], Response | None] | None = None
    """What someone with no token gets in place of a 401, such as a redirect."""
    show_refusal: Callable[[Request, Response], Awaitable[Response | None]] | None = None
    """What a caller gets in place of a refusal's JSON, such as a page."""
    loop: Callable[[Backend], Coroutine[Any, Any, None]] | None = None
    """It runs for as long as the server does."""


async def shown(parts: Sequence[Part], request: Request, refusal: Response) -> Response:
    for part in parts:
        if part.show_refusal and (response := await part.show_refusal(request, refusal)):
            return response
    return refusal
