"""The FastAPI application, its list of routers, and the uvicorn server that runs it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from cerebrum.api.backend import Backend
from cerebrum.api.errors import response_for
from cerebrum.api.middleware.guard import Guard
from cerebrum.api.pages import (
    approvals,
    inputs,
    job_actions,
    job_list,
    new_job,
    signin,
    spend,
    static,
    threads,
    thumbnails,
)
from cerebrum.api.pages import calls as call_pages
from cerebrum.api.pages import experiments as experiment_pages
from cerebrum.api.pages import files as file_pages
from cerebrum.api.pages import jobs as job_pages
from cerebrum.api.pages.renderer import error_for_client
from cerebrum.api.routes import (
    calls,
    chat,
    codec,
    costs,
    datasets,
    erasures,
    experiments,
    files,
    forks,
    gates,
    health,
    hooks,
    jobs,
    mcp,
    notifications,
    openapi,
    routing,
    signals,
    slack,
    stream,
    tenant,
    uploads,
)
from cerebrum.errors import CerebrumError
from cerebrum.integrations.slack.poster import run_poster
from cerebrum.util.tasks import cancel_until_done

# Each module has a `router`. A new route needs a token unless its path is in OPEN_PATHS.
ROUTE_MODULES = (
    *(health, jobs, stream, files, forks, gates, routing, tenant, openapi, slack, datasets),
    *(hooks, notifications, uploads, calls, signals, chat, mcp, codec, costs, erasures),
    experiments,
)
PAGE_MODULES = (
    *(static, signin, new_job, job_list, job_pages, job_actions, file_pages),
    *(call_pages, threads, thumbnails, inputs, approvals, spend, experiment_pages),
)
OPEN_PATHS = (
    *(*health.PATHS, slack.PATH, hooks.PATHS),
    *("/signin", "/signin/*", "/assets/*", "/favicon.ico"),
)

_DRAIN_S = 10
_KEEP_ALIVE_S = 75  # Above the 60 s for which proxies commonly reuse a connection.


def create_app(backend: Backend) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as group:
            slack_poster = group.create_task(run_poster(backend.database, backend.environment))
            yield
            await cancel_until_done(slack_poster)

    async def handle_error(request: Request, error: Exception) -> Response:
        return await error_for_client(request, response_for(request, error))

    app = FastAPI(
        title="Cerebrum",
        version=version("cerebrum-flows"),
        openapi_url=None,
        lifespan=lifespan,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.backend = backend
    for module in (*ROUTE_MODULES, *PAGE_MODULES):
        app.include_router(module.router)
    for kind in (CerebrumError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, handle_error)
    app.add_middleware(Guard, backend, OPEN_PATHS)
    # Outside the guard, since a browser's preflight request has no token.
    app.add_middleware(codec.CodecCors, backend.environment().get("CEREBRUM_TEMPORAL_UI", ""))
    return app


def create_server(backend: Backend) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(backend),
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE_S,
        timeout_graceful_shutdown=_DRAIN_S,
    )
    return uvicorn.Server(config)
