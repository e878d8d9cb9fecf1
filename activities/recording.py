"""Bookkeeping steps."""

from __future__ import annotations

from temporalio import activity

from cerebrum.activities.losses import name_losses
from cerebrum.activities.services import Services
from cerebrum.payloads import steps
from cerebrum.payloads.job import JobResult
from cerebrum.payloads.stop_steps import Stopped, StopRequest


async def record_events(services: Services, batch: steps.EventBatch) -> steps.Nothing:
    await services.records.add_events(_run_id(), batch)
    services.relay.wake()
    return steps.Nothing()


async def end_job(services: Services, request: steps.EndRequest) -> steps.Ended:
    return steps.Ended(result=await close_record(services, _run_id(), request))


async def close_record(services: Services, run_id: str, request: steps.EndRequest) -> JobResult:
    if request.result.status == "cancelled":  # So that a client's mark names this run alone.
        await services.journal.stop(request.job.job_id, run_id)
    await name_losses(services.journal, request)
    # The journal, not the ledger, has the last word: it also knows of late answers and resets.
    found = await services.journal.spent(request.job, request.job.path)
    spent = request.events.spent = found.amount
    totals = {"cost_usd": spent.usd, "estimated_usd": found.estimated_usd, "tokens": spent.tokens}
    for event in request.events.events:
        if event.type == "final":
            event.data |= totals
    result = request.result.model_copy(update=totals)
    result = await services.records.end(run_id, request.events, result)
    services.relay.hurry()
    return result


async def read_charges(services: Services, request: steps.JournalRequest) -> steps.Charges:
    found = await services.journal.charges(request.job, [request.path])
    return steps.Charges(charges=found[request.path])


async def stop_calls(services: Services, request: StopRequest) -> Stopped:
    await services.journal.stop(request.job.job_id, _run_id())
    return Stopped(charges=await services.journal.charges(request.job, request.paths))


async def read_spent(services: Services, request: steps.JournalRequest) -> steps.Spent:
    return await services.journal.spent(request.job, request.path)


def _run_id() -> str:
    return activity.info().workflow_run_id or ""
