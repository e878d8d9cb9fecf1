"""Signing in by cookie, and keeping other sites from acting with that cookie.

SameSite is not enough: every other port of a host counts as the same site.
"""

from __future__ import annotations

import hmac
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Request, Response

from cerebrum.api.backend import Backend
from cerebrum.errors import InputError
from cerebrum.store.sessions import SESSION_LIFETIME, Sessions
from cerebrum.store.tokens import Token
from cerebrum.text import storable

_MAX_FIELDS = 1_000


async def identify(backend: Backend, request: Request) -> Token | None:
    secret = session_secret(request)
    token = await Sessions(backend.database).proved_by(secret) if secret else None
    if token and request.method != "GET" and request.scope["path"].startswith("/v1/"):
        message = "With a cookie the API can only be read. Send `Authorization: Bearer TOKEN`."
        raise InputError("forbidden", message)
    return token


def session_secret(request: Request) -> str:
    return request.cookies.get(_name(request), "")


def set_cookie(request: Request, response: Response, secret: str) -> None:
    """An empty secret removes it."""
    by_tls = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    max_age = int(SESSION_LIFETIME.total_seconds()) if secret else 0
    response.set_cookie(
        _name(request), secret, max_age, secure=by_tls, httponly=True, samesite="lax"
    )


def form_key(request: Request) -> str:
    """What each form sends back, to show that it came from one of this session's pages."""
    return hmac.new(session_secret(request).encode(), b"form", "sha256").hexdigest()


async def _posted(request: Request) -> dict[str, str]:
    body = (await request.body()).decode(errors="replace")
    try:
        pairs = parse_qsl(body, keep_blank_values=True, max_num_fields=_MAX_FIELDS)
    except ValueError:
        raise InputError("invalid_input", f"A form has at most {_MAX_FIELDS:,} fields.") from None
    # A browser sends every line end as CRLF, whatever was typed.
    fields = {name: storable(value).replace("\r\n", "\n") for name, value in pairs}
    by_cookie = request.state.token and session_secret(request)
    has_key = hmac.compare_digest(fields.get("csrf_token", "").encode(), form_key(request).encode())
    if not _from_this_origin(request) or (by_cookie and not has_key):
        message = "This form is out of date, or came from another site. Reload it and try again."
        raise InputError("forbidden", message)
    return fields


Posted = Annotated[dict[str, str], Depends(_posted)]


def _from_this_origin(request: Request) -> bool:
    if site := request.headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is None or origin.partition("://")[2] == request.headers.get("host")


def _name(request: Request) -> str:
    """Browsers share cookies between a host's ports, and each stack has its own sessions."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"cerebrum_session_{port}" if port.isascii() and port.isdigit() else "cerebrum_session"
