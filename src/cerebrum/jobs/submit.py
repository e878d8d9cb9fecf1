"""Job submissions from HTTP or Redis, and starting each exactly once."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic import model_validator

from cerebrum.errors import ErrorCode, InputError
from cerebrum.jobs.client import JobClient, check_job_id, new_job_id
from cerebrum.payloads.asker import NO_RIGHTS, Asker
from cerebrum.payloads.job import JobInput
from cerebrum.spec.brain import BRAIN
from cerebrum.spec.bundle import Bundle
from cerebrum.spec.scenario import Name
from cerebrum.store.jobs.idempotency import IdempotencyKeys, KeyClaim
from cerebrum.store.jobs.records import JobTags
from cerebrum.workspace.projects import check_no_credentials

_PROJECT_SCENARIO = "code_build"


class Submission(JobInput):
    """A job's input, with its scenario and its id. A field that is null counts as left out."""

    scenario: Name | None = None
    """A scenario's id. Default: `code_build` with a `project`, and otherwise `brain`."""
    job_id: str | None = None
    """Default: a new one."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {name: value for name, value in fields.items() if value is not None}

    @property
    def scenario_id(self) -> str:
        return self.scenario or (BRAIN if self.project is None else _PROJECT_SCENARIO)

    @property
    def input(self) -> JobInput:
        return JobInput(**{name: getattr(self, name) for name in JobInput.model_fields})


@dataclass(frozen=True)
class SubmitResult:
    job_id: str
    repeated: bool


async def submit(
    client: JobClient,
    job: Submission,
    key: str | None,
    check: Callable[[], Awaitable[None]] | None = None,
    started_by: str | None = None,
    *,
    bundle: Bundle | None = None,
    input_may_differ: bool = False,
    asker: Asker = NO_RIGHTS,
) -> SubmitResult:
    """Start the job. Calls with the same `key` start one job, wherever any of them is interrupted.

    `check` may reject the job. It runs only on the first call: by the next, the job may be running.
    A key that comes again with another input is refused, unless `input_may_differ`.
    """
    starts = IdempotencyKeys(client.database)
    # Without defaults, so that a field added by an upgrade changes no fingerprint.
    fingerprint = _digest(job.model_dump(mode="json", exclude_defaults=True))
    start = None if key is None else await starts.find(job.tenant, key)
    if start is None:
        if job.job_id is not None:
            check_job_id(job.job_id)
        if check:
            await check()
        await client.files.get(job.tenant, job.files)
        if job.project and job.project.repo:
            check_no_credentials(job.project.repo)
        start = KeyClaim(fingerprint, job.job_id or new_job_id(job.scenario_id))
        if key is not None:
            start = await starts.claim(job.tenant, key, start)
    if start.fingerprint != fingerprint and not input_may_differ:
        message = "This idempotency key was used for a different job. Give each job its own."
        raise InputError(ErrorCode.IDEMPOTENCY_KEY_REUSED, message)
    if not start.started:
        ticket = None if key is None else _digest([job.tenant, key])
        try:
            run = await client.start(
                start.job_id,
                job.scenario_id,
                job.input,
                bundle,
                ticket=ticket,
                started_by=started_by,
                asker=asker,
            )
        except InputError:
            if key is not None:
                await starts.release(job.tenant, key)
            raise
        tags = JobTags(job.labels, job.session, started_by)
        await starts.record(start.job_id, job.scenario_id, job.tenant, run, key, tags)
    return SubmitResult(start.job_id, repeated=start.started)


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
