"""Routers whose bodies are JSON that Postgres and Temporal can hold, or else are refused."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders

from cerebrum.api.shapes import Refusal
from cerebrum.errors import InputError
from cerebrum.text import clip
from cerebrum.values import clean, path_text

_JSON = "application/json"


def json_router(tag: str) -> APIRouter:
    refused = {"model": Refusal, "description": "Refused. `error.code` says why."}
    unavailable = {"model": Refusal, "description": "A service is down. Try again."}
    return APIRouter(
        prefix="/v1", tags=[tag], route_class=_Route, responses={"4XX": refused, 503: unavailable}
    )


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def checked(request: Request) -> Response:
            if self.body_field and (body := await request.body()):
                await asyncio.to_thread(_check, body)
                # `curl -d` calls any body a form. So does a forged one, which has no such header.
                if "authorization" in request.headers:
                    MutableHeaders(raw=request.scope["headers"])["content-type"] = _JSON
            return await handle(request)

        return checked


def _check(body: bytes) -> None:
    try:
        data = json.loads(body)
    except (ValueError, RecursionError) as error:
        message = f"The body is not usable JSON: {clip(str(error), 200)}."
        raise InputError("invalid_json", message) from None
    if (stored := clean(data)) != data:
        where = clip(path_text(_first_change(data, stored)), 200) or "the top"
        message = f"The text at {where} holds a NUL or half a surrogate pair. Remove it."
        raise InputError("invalid_value", message)


def _first_change(given: Any, stored: Any) -> list[str | int]:
    if isinstance(given, list):
        given, stored = dict(enumerate(given)), dict(enumerate(stored))
    if isinstance(given, dict):
        for key, value in given.items():
            if key in stored and value != stored[key]:
                return [key, *_first_change(value, stored[key])]
    return []
