"""Shared by chat completions and MCP: listing scenarios, starting a job, and following it."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from starlette.requests import Request

from cerebrum import settings
from cerebrum.api import admission
from cerebrum.api.backend import Backend
from cerebrum.api.pages.filters import job_url
from cerebrum.api.protocols.report import JobReport, build_report
from cerebrum.api.routes.tenant import list_scenarios
from cerebrum.api.schemas import ScenarioSummary
from cerebrum.errors import ErrorCode, InputError
from cerebrum.jobs.submit import Submission
from cerebrum.payloads.job import UNFINISHED
from cerebrum.spec.brain import BRAIN
from cerebrum.spec.problems import did_you_mean, quoted
from cerebrum.spec.scenario import Scenario
from cerebrum.store.auth.tokens import Token

_MIN_POLL_S, _MAX_POLL_S = 0.03, 1.0
TICK_S = 2.0
SHORT_WAIT_S = 3.0


@dataclass(frozen=True)
class ServedJobs:
    """One caller's scenarios and jobs. Nothing here decides a gate."""

    backend: Backend
    caller: Token
    site_url: str | None

    @classmethod
    def for_request(cls, backend: Backend, caller: Token, request: Request) -> "ServedJobs":
        site = settings.public_url(backend.environment()) or str(request.base_url).rstrip("/")
        return cls(backend, caller, site)

    async def scenarios(self) -> list[ScenarioSummary]:
        # The Brain is left out, because its capabilities can decide gates.
        return [s for s in (await list_scenarios(self.backend, self.caller)).items if s.id != BRAIN]

    async def scenario(self, scenario_id: str) -> Scenario:
        """Return a scenario that can be served. A broken one raises its own errors."""
        tenant = self.caller.tenant
        try:
            if scenario_id != BRAIN:
                return await admission.load_tenant_scenario(self.backend, tenant, scenario_id)
        except InputError as error:
            if error.code != ErrorCode.UNKNOWN_SCENARIO:
                raise
        ids = [scenario.id for scenario in await self.scenarios()]
        hint = did_you_mean(scenario_id, ids) or f"Known scenarios: {', '.join(ids)}."
        message = f"No scenario is served as {quoted(scenario_id)}. {hint}"
        raise InputError(ErrorCode.UNKNOWN_SCENARIO, message)

    async def start(self, job: Submission, key: str | None = None) -> str:
        return (await admission.start_job(self.backend, self.caller, job, key)).job_id

    async def follow(
        self, job_id: str, on_tick: Callable[[], Awaitable[None]], deadline: float = math.inf
    ) -> JobReport:
        """Report on the job once it ends or waits, or at `deadline` on the monotonic clock.

        `on_tick` is called every few seconds until then.
        """
        queries = self.backend.queries
        began = ticked = last_running = time.monotonic()
        while (status := await queries.status(job_id)) in UNFINISHED:
            now = time.monotonic()
            if status == "running":
                last_running = now
            # A gate is reported at once. A `wait` level may be only a short pause.
            elif now - last_running > SHORT_WAIT_S or await self._has_open_gate(job_id):
                result = await queries.result(job_id)
                if result.status == "waiting":
                    return await build_report(self.backend.client, result, self.link(job_id))
            if now >= deadline:
                break
            if now - ticked >= TICK_S:
                ticked = now
                await self._check_token()
                await on_tick()
                if await self._is_behind_waiting_turn(job_id):
                    break
            await asyncio.sleep(min(_MAX_POLL_S, _MIN_POLL_S + (now - began) / 20))
        result = await self.backend.client.result(job_id)
        return await build_report(self.backend.client, result, self.link(job_id))

    def link(self, job_id: str) -> str | None:
        return self.site_url and self.site_url + job_url(job_id)

    async def _has_open_gate(self, job_id: str) -> bool:
        return bool(await self.backend.queries.approvals(job_id=job_id, limit=1))

    async def _is_behind_waiting_turn(self, job_id: str) -> bool:
        """Whether the job is held up by another of its session that waits, perhaps for days."""
        queries, tenant = self.backend.queries, self.caller.tenant
        for job in await queries.jobs(job_id=job_id, status="running"):
            if job.session and await queries.jobs(
                tenant=tenant, session=job.session, status="waiting", limit=1
            ):
                return bool((await queries.result(job_id)).waiting_for)
        return False

    async def _check_token(self) -> None:
        token_id = self.caller.token_id  # Empty over stdio, where the caller is an operator.
        if token_id and not await self.backend.tokens.get_active(token_id):
            raise InputError(ErrorCode.UNAUTHENTICATED, "The token has expired or was revoked.")
