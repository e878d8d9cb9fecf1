"""The router of the JSON API, which rejects bodies that Postgres or Temporal cannot store."""

import asyncio
import json
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders

from cerebrum.api.schemas import Refusal
from cerebrum.errors import ErrorCode, InputError
from cerebrum.util.text import clip
from cerebrum.util.values import clean, path_text

_JSON = "application/json"
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Refusal, "description": "Refused. `error.code` says why."},
    503: {"model": Refusal, "description": "A service is down. Try again."},
}


def create_json_router(tag: str) -> APIRouter:
    return APIRouter(prefix="/v1", tags=[tag], route_class=_JsonRoute, responses=_ERROR_RESPONSES)


class _JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def check_and_handle(request: Request) -> Response:
            if self.body_field and (body := await request.body()):
                await asyncio.to_thread(_check_body, body)
                # `curl -d` labels any body as a form. A forged form has no Authorization header.
                if "authorization" in request.headers:
                    MutableHeaders(raw=request.scope["headers"])["content-type"] = _JSON
            return await handle(request)

        return check_and_handle


def _check_body(body: bytes) -> None:
    try:
        data = json.loads(body)
    except (ValueError, RecursionError) as error:
        message = f"The body is not usable JSON: {clip(str(error), 200)}."
        raise InputError(ErrorCode.INVALID_JSON, message) from None
    if (stored := clean(data)) != data:
        where = clip(path_text(_first_difference(data, stored)), 200) or "the top"
        message = f"The text at {where} holds a NUL or half a surrogate pair. Remove it."
        raise InputError(ErrorCode.INVALID_VALUE, message)


def _first_difference(original: Any, stored: Any) -> list[str | int]:
    if isinstance(original, list):
        original, stored = dict(enumerate(original)), dict(enumerate(stored))
    if isinstance(original, dict):
        for key, value in original.items():
            if key in stored and value != stored[key]:
                return [key, *_first_difference(value, stored[key])]
    return []
