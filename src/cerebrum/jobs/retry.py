"""Retries: a retry is a new job that continues from where an ended job stopped."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from cerebrum.errors import ErrorCode, InputError
from cerebrum.jobs.client import JobClient
from cerebrum.jobs.fork import load_current_bundle, stored_input
from cerebrum.jobs.planning import read_input
from cerebrum.payloads.asker import NO_RIGHTS, Asker
from cerebrum.payloads.job import UNFINISHED, BudgetLimits, JobInput, JobResult, StartEnvelope
from cerebrum.payloads.state.levels import StageRecord
from cerebrum.payloads.value import FAIL
from cerebrum.spec.bundle import Bundle, level_digests
from cerebrum.store.blobs import BlobStore
from cerebrum.store.jobs.lineage import SourceJob, latest_retry, load_source_job
from cerebrum.store.jobs.records import id_taken


@dataclass(frozen=True)
class RetryOptions:
    scenarios_dir: Path | None
    file: Path | None = None
    """The scenario's current file, if it has moved since the job ran."""
    budget: BudgetLimits | None = None
    admit: Callable[[JobInput], None] = lambda _: None
    """Raises if the caller may not start a job with that input."""
    started_by: str | None = None
    asker: Asker = NO_RIGHTS
    """Whoever retries a `brain` job. The first asker's rights are never inherited."""


async def start_retry(client: JobClient, job_id: str, retried: str, options: RetryOptions) -> str:
    """Check the retry, start it as `job_id`, and return its scenario's id."""
    if await client.queries.status(job_id):
        raise id_taken(job_id)
    source = await find_retried(client, retried)
    if source.input is None:
        job_input, envelope = await _input_from_history(client, source)
        if envelope.retry:
            return await start_retry(client, job_id, envelope.retry, options)
    else:
        job_input = await stored_input(client, source, requested_limits(source.input))
    changes = options.budget.model_dump(exclude_none=True) if options.budget else {}
    job_input = job_input.model_copy(update={"budget": job_input.budget.model_copy(update=changes)})
    options.admit(job_input)
    bundle, is_file = await asyncio.to_thread(
        load_current_bundle, source, options.scenarios_dir, options.file
    )
    check_same_scenario(source, bundle)
    pinned = bundle if is_file else None
    await client.start(
        job_id,
        bundle.root,
        job_input,
        pinned,
        retry=source.job.job_id,
        started_by=options.started_by,
        asker=options.asker,
    )
    return bundle.root


async def find_retried(client: JobClient, job_id: str) -> SourceJob:
    """Return the job that a retry of this one goes on from. Raise if there can be no retry."""
    result = await client.queries.result(job_id)
    if result.status not in UNFINISHED and not _has_work_left(result):
        raise refused(f"'{job_id}' succeeded and lost nothing, so there is nothing to retry.")
    # Continue from the latest retry, so that no work of an earlier retry is repeated.
    source = await load_source_job(client.database, await latest_retry(client.database, job_id))
    check_retriable(source)
    return source


def _has_work_left(result: JobResult) -> bool:
    """Whether the job failed or lost items. Jobs of 0.1.0 recorded no warnings, so any may have."""
    is_old = "warnings" not in result.model_fields_set
    return result.status != "succeeded" or bool(result.warnings) or is_old


def check_retriable(source: SourceJob) -> None:
    job = source.job
    if source.in_experiment:
        raise refused(f"Go on with an experiment by: cerebrum experiments resume {job.root_id}")
    if job.parent_id:
        raise refused(f"'{job.job_id}' is a sub-job. Retry '{job.root_id}'.")
    if source.status in UNFINISHED:
        raise refused(f"'{job.job_id}' has not ended. Wait for it, or cancel it.")


def check_same_scenario(source: SourceJob, bundle: Bundle) -> None:
    if bundle.root != source.job.scenario_id:
        raise refused(f"The job ran '{source.job.scenario_id}', and this is '{bundle.root}'.")


def finished_stages(source: SourceJob, bundle: Bundle) -> list[StageRecord]:
    """Return the stages that a retry reuses: those before the first changed or incomplete one."""
    digests = level_digests(bundle, bundle.root)

    def is_finished(stage: StageRecord) -> bool:
        record = stage.record
        if digests.get(record.id) != stage.digest:
            return False
        if stage.jump:
            return True
        if record.outcome.reason == "rejected":
            return stage is not source.stages[-1]
        if stage.plan_format >= 2:
            return not record.warnings
        failed = (each.verdict == FAIL for each in (record, *stage.children))
        return not (stage.tally.failed_item or any(failed))

    return list(takewhile(is_finished, source.stages))


def requested_limits(stored: dict[str, Any]) -> BudgetLimits:
    """Return the budget limits that the job's caller set, below the scenario's own."""
    if (limits := stored.get("limits")) is not None:
        return BudgetLimits(**limits)
    return BudgetLimits(max_cost_usd=stored["budget"]["max_cost_usd"])


async def _input_from_history(
    client: JobClient, source: SourceJob
) -> tuple[JobInput, StartEnvelope]:
    """Read from Temporal the input of a job that was rejected at its start, and so stored none."""
    job, blobs = source.job, BlobStore(client.database)
    envelope = read_input(await client.arguments(job.job_id, job.root_run))
    if isinstance(envelope, JobInput):
        return envelope, StartEnvelope()
    if envelope.fork:
        raise refused(f"'{job.job_id}' is a fork that never began. Fork '{envelope.fork.job_id}'.")
    if envelope.bundle_ref:
        source.folders = (await blobs.get_bundle(envelope.bundle_ref)).folders
    if envelope.input:
        return envelope.input, envelope
    return JobInput.model_validate_json(await blobs.get(envelope.input_ref or "")), envelope


def refused(message: str) -> InputError:
    return InputError(ErrorCode.RETRY_REFUSED, message)
