"""What one part of the server, such as the JSON API or the web pages, adds to it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine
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
    loop: Callable[[Backend], Coroutine[Any, Any, None]] | None = None
    """It runs for as long as the server does."""
