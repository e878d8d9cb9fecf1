"""The application, put together from its parts, and the server that runs it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from cerebrum.api.backend import Backend
from cerebrum.api.guard import Guard, Limits
from cerebrum.api.part import Part, shown
from cerebrum.api.parts import PARTS
from cerebrum.api.refusals import on_error
from cerebrum.errors import CerebrumError

_DRAIN_S = 10
_KEEP_ALIVE_S = 75  # Above the 60 s for which proxies commonly reuse a connection.


def create_app(backend: Backend, parts: Sequence[Part] = PARTS) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as group:
            loops = [group.create_task(part.loop(backend)) for part in parts if part.loop]
            yield
            for loop in loops:
                loop.cancel()

    async def refuse(request: Request, error: Exception) -> Response:
        return await shown(parts, request, await on_error(request, error))

    app = FastAPI(
        title="Cerebrum",
        version=version("cerebrum-flows"),
        openapi_url=None,
        lifespan=lifespan,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.backend = backend
    for part in parts:
        for router in part.routers:
            app.include_router(router)
    for kind in (CerebrumError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, refuse)
    app.add_middleware(Guard, backend, parts, Limits(backend))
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
