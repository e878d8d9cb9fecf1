"""Retrieving a job's context from the knowledge base, once, before its first level."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from cerebrum.payloads import events
from cerebrum.payloads.activities import knowledge
from cerebrum.payloads.activities.core import ActivityRequest
from cerebrum.payloads.context import collections_of
from cerebrum.payloads.knowledge import Collection, RetrievalFailure, RetrievalReason
from cerebrum.workflows.cancellation import result_of
from cerebrum.workflows.context import Job, LevelContext

_HITS = 8
# Long enough for a knowledge worker that is starting, and no longer.
_START_TIMEOUT = timedelta(seconds=15)
_DEADLINE = timedelta(seconds=60)


async def retrieve_context(job: Job, ctx: LevelContext) -> None:
    """Store the job's passages in its state. A failed retrieval is reported, but is not fatal."""
    wanted = {name for w in job.planned.wordings.values() for name in collections_of(w.context)}
    stock = job.state.stock
    if stock.catching_up and "hub" in wanted:
        stock = await job.run(
            knowledge.AWAIT_HUB, ActivityRequest(job=job.ref), ctx, "wait for the hub"
        )
    collections = [name for name in stock.collections if name in wanted]
    failures = [failure for failure in stock.failures if failure.collection in wanted]
    gathered = knowledge.GatherResult()
    if collections:
        result = await _search(job, collections)
        failures += result.failures
        hits = [entry for hits in result.hits for entry, _ in hits]
        request = knowledge.GatherRequest(
            job=job.ref, collections=collections, hits=hits, failures=failures
        )
        gathered = await job.run(knowledge.GATHER, request, ctx, "gather")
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


async def _search(job: Job, collections: list[Collection]) -> knowledge.RetrievalResult:
    request = knowledge.RetrievalRequest(
        queries=[job.state.prompt],
        tenant=job.ref.tenant,
        collections=collections,
        limit=_HITS,
        relevant=True,
    )
    handle = workflow.start_activity(
        knowledge.SEARCH.name,
        request,
        result_type=knowledge.RetrievalResult,
        task_queue=knowledge.KNOWLEDGE_QUEUE,
        summary="context: search",
        schedule_to_start_timeout=_START_TIMEOUT,
        start_to_close_timeout=_DEADLINE,
        schedule_to_close_timeout=_DEADLINE,
        heartbeat_timeout=timedelta(seconds=5),
        retry_policy=RetryPolicy(initial_interval=timedelta(milliseconds=100), maximum_attempts=3),
    )
    try:
        with job.timer.working():
            result: knowledge.RetrievalResult = await result_of(handle)
        return result
    except ActivityError as error:
        reason: RetrievalReason = "client_unavailable"
        message = "No knowledge worker answered in time. See `cerebrum doctor`."
        if isinstance(error.cause, ApplicationError) and error.cause.non_retryable:
            reason, message = "error", error.cause.message
        failures = [
            RetrievalFailure(collection=name, reason=reason, message=message)
            for name in collections
        ]
        return knowledge.RetrievalResult(failures=failures)
