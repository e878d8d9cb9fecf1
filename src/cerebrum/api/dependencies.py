"""FastAPI dependencies: the backend, the caller's token, and a job of the caller's tenant."""

from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, Path, Query, Request

from cerebrum.api.backend import Backend
from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.job_row import JobRow
from cerebrum.store.auth.tokens import Token
from cerebrum.util.text import clip


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


async def _caller(request: Request) -> Token:
    token: Token | None = request.state.token
    if token is None:  # The route is on an open path.
        raise InputError(ErrorCode.UNAUTHENTICATED, "This needs a token.")
    return token


BackendDep = Annotated[Backend, Depends(_backend)]
Caller = Annotated[Token, Depends(_caller)]
LabelPairs = Annotated[list[str] | None, Query(description="K=V. Repeat it for several.")]


async def _own_job(backend: BackendDep, caller: Caller, job_id: Annotated[str, Path()]) -> JobRow:
    """Return the job. Another tenant's job gives the same error as one that does not exist."""
    job_id = unquote(job_id)
    for job in await backend.queries.jobs(job_id=job_id, tenant=caller.tenant, limit=1):
        return job
    raise InputError(ErrorCode.UNKNOWN_JOB, f"There is no job '{clip(job_id, 300)}'.")


OwnJob = Annotated[JobRow, Depends(_own_job)]
"""The job that `{job_id}` in the route's path names."""
