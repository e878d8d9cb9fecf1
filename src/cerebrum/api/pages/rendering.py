"""A page as a response: its template, the dock beside it, its headers, and errors as pages."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from cerebrum.api.pages import showing
from cerebrum.api.pages.cookies import form_key
from cerebrum.api.pages.dock import dock_for
from cerebrum.api.pages.static import ASSETS, asset_url
from cerebrum.api.refusals import on_error
from cerebrum.api.shapes import Refusal
from cerebrum.errors import CerebrumError
from cerebrum.text import clip, printable, storable

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_TEMPLATES = Environment(
    loader=FileSystemLoader(ASSETS / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "as_shown": showing.as_shown,
    "asset_url": asset_url,
    "clip": clip,
    "columns": showing.columns,
    "duration": showing.duration,
    "job_url": showing.job_url,
    "markdown": showing.markdown,
    "moment": showing.moment,
    "money": showing.money,
    "printable": printable,
    "thousands": "{:,}".format,
}


def page_router() -> APIRouter:
    return APIRouter(include_in_schema=False, route_class=_Route)


async def render(
    request: Request, template: str, status: int = 200, *, of_job: str | None = None, **names: Any
) -> Response:
    """The dock puts the gates `of_job` first."""
    caller = request.state.token
    if "dock" not in names:
        names["dock"] = caller and await dock_for(request.app.state.backend, caller, of_job)
    query = request.scope["query_string"].decode("latin-1")
    here = request.scope["raw_path"].decode("latin-1") + (f"?{query}" if query else "")
    names |= {"caller": caller, "csrf_token": form_key(request), "here": here}
    html = await asyncio.to_thread(_TEMPLATES.get_template(f"{template}.html").render, names)
    return HTMLResponse(storable(html), status)


def redirect(path: str) -> Response:
    return RedirectResponse(path, 303)


def wants_json(request: Request) -> bool:
    """The pages' script does, when it sends a form without leaving the page."""
    return request.headers.get("accept") == "application/json"


def wants_a_page(request: Request) -> bool:
    is_api = request.scope["raw_path"].startswith(b"/v1/")
    return "text/html" in request.headers.get("accept", "") and not is_api


async def refused(request: Request, error: Exception) -> tuple[int, str]:
    """The status and the words that the API would give."""
    refusal = await on_error(request, error)
    return refusal.status_code, _words(refusal)


async def show_refusal(request: Request, refusal: Response) -> Response | None:
    """For one that no page's route made, such as that of an unknown path or of the rate limit."""
    is_for_a_page = refusal.status_code >= 400 and wants_a_page(request)
    return await _error_page(request, refusal) if is_for_a_page else None


async def _error_page(request: Request, refusal: Response) -> Response:
    status = refusal.status_code
    # With no dock, which needs the database that may be what failed.
    page = await render(request, "error", status, code=status, message=_words(refusal), dock=None)
    page.headers.update({k: v for k, v in refusal.headers.items() if k not in page.headers})
    page.headers.update(_HEADERS)
    return page


def _words(refusal: Response) -> str:
    return Refusal.model_validate_json(bytes(refusal.body)).error.message


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def as_page(request: Request) -> Response:
            try:
                response = await handle(request)
            except (CerebrumError, RequestValidationError) as error:
                if wants_json(request):
                    raise
                return await _error_page(request, await on_error(request, error))
            response.headers.update(_HEADERS)
            return response

        return as_page
