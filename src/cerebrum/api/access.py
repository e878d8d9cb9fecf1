"""What routes ask for: the backend, the caller's token, and a job of the caller's tenant."""

from __future__ import annotations

from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, Path, Request

from cerebrum.api.backend import Backend
from cerebrum.errors import InputError
from cerebrum.store.queries import JobRow
from cerebrum.store.tokens import Token
from cerebrum.text import clip


async def bearer(backend: Backend, request: Request) -> Token | None:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return await backend.tokens.proved_by(secret.strip()) if scheme.lower() == "bearer" else None


async def job_of(backend: Backend, tenant: str, job_id: str) -> JobRow:
    """Another tenant's job is refused in the same words as one that never was."""
    for job in await backend.queries.jobs(job_id=job_id, tenant=tenant, limit=1):
        return job
    raise InputError("unknown_job", f"There is no job '{clip(job_id, 300)}'.")


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


async def _caller(request: Request) -> Token:
    token: Token | None = request.state.token
    if token is None:  # The route is on an open path.
        raise InputError("unauthenticated", "This needs a token.")
    return token


Back = Annotated[Backend, Depends(_backend)]
Caller = Annotated[Token, Depends(_caller)]


async def _own_job(backend: Back, caller: Caller, job_id: Annotated[str, Path()]) -> JobRow:
    return await job_of(backend, caller.tenant, unquote(job_id))


OwnJob = Annotated[JobRow, Depends(_own_job)]
"""The job that `{job_id}` in the route's path names."""
