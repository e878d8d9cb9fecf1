"""The context step: once in a job, before its first level."""

from __future__ import annotations

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from cerebrum.payloads import events
from cerebrum.payloads import knowledge_steps as steps
from cerebrum.payloads.knowledge import Collection, Failure, Reason
from cerebrum.payloads.steps import StepRequest
from cerebrum.policy.context import collections_of
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.tasks import result_of

_HITS = 8
# Long enough for a knowledge worker that is starting, and no longer.
_ABSENT_AFTER = timedelta(seconds=15)
_DEADLINE = timedelta(seconds=60)


async def retrieve_context(job: Job, place: Place) -> None:
    """Pin the job's passages in its state. A retrieval that fails is reported, and no more."""
    wanted = {name for w in job.planned.wordings.values() for name in collections_of(w.context)}
    stock = job.state.stock
    if stock.catching_up and "hub" in wanted:
        stock = await job.run(steps.AWAIT_HUB, StepRequest(job=job.ref), place, "wait for the hub")
    collections = [name for name in stock.collections if name in wanted]
    failures = [failure for failure in stock.failures if failure.collection in wanted]
    gathered = steps.Gathered()
    if collections:
        found = await _search(job, collections)
        failures += found.failures
        hits = [entry for hits in found.hits for entry, _ in hits]
        request = steps.GatherRequest(
            job=job.ref, collections=collections, hits=hits, failures=failures
        )
        gathered = await job.run(steps.GATHER, request, place, "gather")
    job.state.passages = gathered.passages
    messages = {failure.label: failure.message for failure in failures}
    finished = events.NodeFinished(
        ok=not failures,
        retrieval_degraded=bool(failures),
        retrieval_failures=list(messages),
        messages=list(messages.values()),
        sources=gathered.sources,
    )
    job.recorder.emit(finished)


async def _search(job: Job, collections: list[Collection]) -> steps.Found:
    request = steps.SearchRequest(
        queries=[job.state.prompt],
        tenant=job.ref.tenant,
        collections=collections,
        limit=_HITS,
        relevant=True,
    )
    handle = workflow.start_activity(
        steps.SEARCH.name,
        request,
        result_type=steps.Found,
        task_queue=steps.KNOWLEDGE_QUEUE,
        summary="context: search",
        schedule_to_start_timeout=_ABSENT_AFTER,
        start_to_close_timeout=_DEADLINE,
        schedule_to_close_timeout=_DEADLINE,
        heartbeat_timeout=timedelta(seconds=5),
        retry_policy=RetryPolicy(initial_interval=timedelta(milliseconds=100), maximum_attempts=3),
    )
    try:
        with job.clock.working():
            found: steps.Found = await result_of(handle)
        return found
    except ActivityError as error:
        reason: Reason = "client_unavailable"
        message = "No knowledge worker answered in time. See `cerebrum doctor`."
        if isinstance(error.cause, ApplicationError) and error.cause.non_retryable:
            reason, message = "error", error.cause.message
        failures = [
            Failure(collection=name, reason=reason, message=message) for name in collections
        ]
        return steps.Found(failures=failures)
