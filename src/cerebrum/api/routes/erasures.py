"""Routes that erase the tenant's jobs, and list its erasures. They need the role `admin`."""

from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Query, Response

from cerebrum.api.backend import Backend
from cerebrum.api.dependencies import BackendDep, Caller, LabelPairs
from cerebrum.api.json_router import create_json_router
from cerebrum.api.pagination import PAGE_SIZE, Limit
from cerebrum.api.schemas import Page
from cerebrum.errors import ErrorCode, InputError
from cerebrum.jobs.erasure.eraser import Eraser
from cerebrum.jobs.erasure.selection import JobSelection
from cerebrum.payloads.erasure import Erasure, ErasurePlan
from cerebrum.store.auth.tokens import Token
from cerebrum.store.erasures import ErasureRecords
from cerebrum.util.pairs import parse_pairs

router = create_json_router("erasures")
DryRun = Annotated[bool, Query(description="List what would go, and change nothing.")]
_WAIT_S = 45
_PENDING: dict[int | str, dict[str, Any]] = {
    202: {"model": Erasure, "description": "Some steps are `pending`. The workers finish them."}
}


@router.delete("/jobs/{job_id}", responses=_PENDING)
async def erase_job(
    backend: BackendDep, caller: Caller, job_id: str, response: Response, dry_run: DryRun = False
) -> Erasure | ErasurePlan:
    """Erase the job from every store, with its sub-jobs, forks, retries and later turns."""
    selection = JobSelection([unquote(job_id)], tenant=caller.tenant)
    return await _erase(backend, caller, selection, response, dry_run)


@router.delete("/jobs", responses=_PENDING)
async def erase_jobs(
    backend: BackendDep,
    caller: Caller,
    response: Response,
    label: LabelPairs = None,
    session: str | None = None,
    dry_run: DryRun = False,
) -> Erasure | ErasurePlan:
    """Erase the jobs that have all these labels, or this session."""
    if not (label or session):
        raise InputError(ErrorCode.INVALID_INPUT, "Give a `label` or a `session`.")
    selection = JobSelection((), parse_pairs("`label`", label or ()), session, caller.tenant)
    return await _erase(backend, caller, selection, response, dry_run)


@router.get("/erasures")
async def list_erasures(
    backend: BackendDep, caller: Caller, limit: Limit = PAGE_SIZE
) -> Page[Erasure]:
    """The tenant's latest erasures, newest first."""
    _require_admin(caller)
    records = await ErasureRecords(backend.database).find(tenant=caller.tenant, limit=limit)
    return Page(items=[*map(_without_paths, records)], next_cursor=None)


@router.get("/erasures/{erasure_id}")
async def get_erasure(backend: BackendDep, caller: Caller, erasure_id: str) -> Erasure:
    """One erasure, with the steps that are still pending."""
    _require_admin(caller)
    records = ErasureRecords(backend.database)
    for record in await records.find(erasure_id=unquote(erasure_id), tenant=caller.tenant):
        return _without_paths(record)
    raise InputError(ErrorCode.NOT_FOUND, "There is no such erasure.")


async def _erase(
    backend: Backend, caller: Token, selection: JobSelection, response: Response, dry_run: bool
) -> Erasure | ErasurePlan:
    eraser = Eraser(backend.database, backend.environment())
    if selection.job_ids:
        await eraser.plan(selection)  # Another tenant's job is unknown, whatever the role.
    _require_admin(caller)
    if dry_run:
        return await eraser.plan(selection)
    erasure = await eraser.erase(selection, caller.owner, _WAIT_S)
    if erasure.finished_at is None:
        response.status_code = 202
        response.headers["Location"] = f"/v1/erasures/{erasure.id}"
    return _without_paths(erasure)


def _require_admin(caller: Token) -> None:
    if "admin" not in caller.roles:
        raise InputError(ErrorCode.WRONG_ROLE, "Erasure needs a token with the role `admin`.")


def _without_paths(erasure: Erasure) -> Erasure:
    """Hide the servers' hosts and folders from a tenant."""
    return erasure.model_copy(update={"offline_disks": ["a worker" for _ in erasure.offline_disks]})
