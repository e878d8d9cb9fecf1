"""Page responses: templates, the dock, security headers and error pages."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from cerebrum.api.errors import response_for
from cerebrum.api.pages import filters, prose
from cerebrum.api.pages.cookies import csrf_token
from cerebrum.api.pages.gate_cards import load_dock
from cerebrum.api.pages.static import ASSETS, asset_url
from cerebrum.api.protocols.chat_errors import is_chat_path, to_chat_error
from cerebrum.api.schemas import Refusal
from cerebrum.errors import CerebrumError
from cerebrum.util.text import clip, printable, storable
from cerebrum.util.values import pretty

_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; "
        "frame-src 'self'"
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
    "pretty": pretty,
    "asset_url": asset_url,
    "clip": clip,
    "cost": filters.cost,
    "decimal_places": filters.decimal_places,
    "experiment_url": filters.experiment_url,
    "session_url": filters.session_url,
    "table_columns": filters.table_columns,
    "duration": filters.duration,
    "job_url": filters.job_url,
    "markdown": prose.markdown,
    "time_tag": filters.time_tag,
    "money": filters.money,
    "percent": "{:.1%}".format,
    "printable": printable,
    "thousands": "{:,}".format,
}


def create_page_router() -> APIRouter:
    return APIRouter(include_in_schema=False, route_class=_PageRoute)


async def render(
    request: Request, name: str, status: int = 200, *, dock_job: str | None = None, **context: Any
) -> Response:
    """Render a template as a response. The dock lists the gates of `dock_job` first."""
    caller = request.state.token
    if "dock" not in context:
        context["dock"] = caller and await load_dock(request.app.state.backend, caller, dock_job)
    query = request.scope["query_string"].decode("latin-1")
    here = request.scope["raw_path"].decode("latin-1") + (f"?{query}" if query else "")
    context |= {"caller": caller, "csrf_token": csrf_token(request), "here": here}
    html = await asyncio.to_thread(_TEMPLATES.get_template(f"{name}.html").render, context)
    return HTMLResponse(storable(html), status)


def redirect(path: str) -> Response:
    return RedirectResponse(path, 303)


def wants_json(request: Request) -> bool:
    """Whether the request is from the pages' script, which submits forms in the background."""
    return request.headers.get("accept") == "application/json"


def wants_html(request: Request) -> bool:
    is_api = request.scope["raw_path"].startswith(b"/v1/")
    return "text/html" in request.headers.get("accept", "") and not is_api


async def error_for_client(request: Request, response: Response) -> Response:
    """Return a JSON error as it is, as a page for a browser, or in OpenAI's shape on its paths."""
    if is_chat_path(request.scope["path"]):
        return to_chat_error(response)
    needs_page = response.status_code >= 400 and wants_html(request)
    return await _error_page(request, response) if needs_page else response


async def _error_page(request: Request, error: Response) -> Response:
    status, message = error.status_code, error_message(error)
    # No dock: it needs the database, which may be what failed.
    page = await render(request, "error", status, code=status, message=message, dock=None)
    page.headers.update({k: v for k, v in error.headers.items() if k not in page.headers})
    page.headers.update(_SECURITY_HEADERS)
    return page


def error_message(error: Response) -> str:
    return Refusal.model_validate_json(bytes(error.body)).error.message


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_page(request: Request) -> Response:
            try:
                response = await handle(request)
            except (CerebrumError, RequestValidationError) as error:
                if wants_json(request):
                    raise
                return await _error_page(request, response_for(request, error))
            response.headers.update(_SECURITY_HEADERS)
            return response

        return handle_page
