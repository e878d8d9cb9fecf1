"""Plans an erasure, records it, and runs its steps until none is left."""

import asyncio
import time
from contextlib import suppress

from redis import RedisError
from temporalio.service import RPCError

from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.jobs.erasure.selection import JobSelection
from cerebrum.jobs.erasure.steps import JOB_STEPS, TENANT_STEPS, ErasureSteps
from cerebrum.payloads.erasure import Erasure, ErasurePlan
from cerebrum.settings import Environment
from cerebrum.store.database import Database
from cerebrum.store.erasures import LEASE, ErasureRecords
from cerebrum.store.jobs.erasable import ErasableJobs
from cerebrum.store.jobs.queries import unknown_job

_LOOKUP_S = 10
_OUTAGE_S = 5
_MAX_PAUSE_S = 2
# What each step needs to have been done first. The others need only `postgres`.
_NEEDS = {"tenant": (), "postgres": ("tenant",), "checkouts": ("postgres", "shared")}
_OUTAGES = (CerebrumError, RPCError, RedisError)


class Eraser:
    def __init__(self, database: Database, env: Environment) -> None:
        self.records = ErasureRecords(database)
        self.jobs = ErasableJobs(database)
        self.steps = ErasureSteps(database, env)

    async def plan(self, selection: JobSelection) -> ErasurePlan:
        """Return what would be erased. It changes nothing."""
        plan = ErasurePlan(jobs=await self.jobs.with_copies(list(await self._select(selection))))
        if selection.kind == "tenant" and (tenant := selection.tenant):
            plan.tenant_data = await self.jobs.tenant_data(tenant)
            with suppress(*_OUTAGES):
                schedules = await (await self.steps.arguments()).of_schedules()
                plan.tenant_data["schedules"] = sum(s.tenant == tenant for s in schedules.values())
        return plan

    async def erase(self, selection: JobSelection, erased_by: str, wait_s: float) -> Erasure:
        """Erase, and return the record. If that takes over `wait_s`, the workers finish it."""
        jobs = await self._select(selection)
        tenant = selection.tenant
        if selection.kind != "label" and len(tenants := {*jobs.values()}) == 1:
            tenant = tenant or tenants.pop()
        erasure_id = await self.records.create(
            selection.kind,
            tenant,
            list(jobs),
            erased_by,
            TENANT_STEPS if selection.kind == "tenant" else JOB_STEPS,
            sorted(selection.labels),
            selection.digests,
        )
        await self.jobs.add_to_erasure(erasure_id)
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                await self._finish(erasure_id)
        return (await self.records.find(erasure_id=erasure_id))[0]

    async def advance(self, erasure_id: str) -> bool:
        """Try each step that is left. Return False if a service failed."""
        renewing = asyncio.create_task(self._keep_lease(erasure_id))
        reachable = True
        try:
            for name in (await self.records.state(erasure_id)).steps:
                state = await self.records.state(erasure_id)
                if {*_NEEDS.get(name, ("postgres",))} & {*state.steps}:
                    continue
                try:
                    reason = await self.steps.by_name[name](state)
                except _OUTAGES as error:
                    reason, reachable = _describe(error), False
                if reason:
                    await self.records.postpone_step(state, name, reason)
                else:
                    await self.records.end_step(state, name)
            await self.records.finish_if_done(erasure_id, recheck=JOB_STEPS)
        finally:
            renewing.cancel()
        return reachable

    async def _finish(self, erasure_id: str) -> None:
        pause_s, reached_at = 0.1, time.monotonic()
        while time.monotonic() < reached_at + _OUTAGE_S:
            if await self.advance(erasure_id):
                reached_at = time.monotonic()
            if (await self.records.state(erasure_id)).finished_at:
                return
            await asyncio.sleep(pause_s := min(pause_s * 1.5, _MAX_PAUSE_S))

    async def _keep_lease(self, erasure_id: str) -> None:
        while True:
            with suppress(CerebrumError):
                await self.records.renew(erasure_id)
            await asyncio.sleep(LEASE.total_seconds() / 3)

    async def _select(self, selection: JobSelection) -> dict[str, str | None]:
        """Return the selected top-level jobs, each with its tenant."""
        jobs: dict[str, str | None] = {}
        named = await self.jobs.by_id(selection.job_ids)
        for job_id, (root_id, tenant) in named.items():
            if selection.tenant not in (None, tenant):
                raise unknown_job(job_id)
            if root_id != job_id and root_id not in selection.job_ids:
                message = f"'{job_id}' is a sub-job, and its job holds copies. Erase '{root_id}'."
                raise InputError(ErrorCode.INVALID_INPUT, message)
            jobs[root_id] = tenant
        if not selection.job_ids:
            jobs |= await self.jobs.matching(selection.tenant, selection.labels, selection.session)
        if not selection.job_ids or {*selection.job_ids} - named.keys():
            with suppress(TimeoutError, *_OUTAGES):  # The `postgres` step then looks again.
                async with asyncio.timeout(_LOOKUP_S):
                    jobs |= await self.steps.unopened_jobs(
                        selection.tenant, selection.digests, selection.job_ids
                    )
        for job_id in selection.job_ids:
            if job_id not in jobs and job_id not in named:
                raise unknown_job(job_id)
        if selection.session and len(tenants := sorted({*map(str, jobs.values())})) > 1:
            message = f"Several tenants have that session: {', '.join(tenants)}. Give --tenant."
            raise InputError(ErrorCode.INVALID_INPUT, message)
        return jobs


def _describe(error: Exception) -> str:
    """Name the service only: a tenant reads this, and the error may hold internal addresses."""
    if isinstance(error, RedisError):
        return f"Redis failed ({type(error).__name__})."
    if isinstance(error, RPCError):
        return f"Temporal failed ({error.status.name})."
    return "Temporal or Postgres cannot be reached."
