"""Retrieving a job's context from the knowledge base, once, before its first level."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from cerebrum.payloads import events, knowledge_steps
from cerebrum.payloads.knowledge import Collection, Failure, Reason
from cerebrum.payloads.steps import StepRequest
from cerebrum.policy.context import collections_of
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.tasks import result_of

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
            knowledge_steps.AWAIT_HUB, StepRequest(job=job.ref), ctx, "wait for the hub"
        )
    collections = [name for name in stock.collections if name in wanted]
    failures = [failure for failure in stock.failures if failure.collection in wanted]
    gathered = knowledge_steps.Gathered()
    if collections:
        result = await _search(job, collections)
        failures += result.failures
        hits = [entry for hits in result.hits for entry, _ in hits]
        request = knowledge_steps.GatherRequest(
            job=job.ref, collections=collections, hits=hits, failures=failures
        )
        gathered = await job.run(knowledge_steps.GATHER, request, ctx, "gather")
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


async def _search(job: Job, collections: list[Collection]) -> knowledge_steps.Found:
    request = knowledge_steps.SearchRequest(
        queries=[job.state.prompt],
        tenant=job.ref.tenant,
        collections=collections,
        limit=_HITS,
        relevant=True,
    )
    handle = workflow.start_activity(
        knowledge_steps.SEARCH.name,
        request,
        result_type=knowledge_steps.Found,
        task_queue=knowledge_steps.KNOWLEDGE_QUEUE,
        summary="context: search",
        schedule_to_start_timeout=_START_TIMEOUT,
        start_to_close_timeout=_DEADLINE,
        schedule_to_close_timeout=_DEADLINE,
        heartbeat_timeout=timedelta(seconds=5),
        retry_policy=RetryPolicy(initial_interval=timedelta(milliseconds=100), maximum_attempts=3),
    )
    try:
        with job.timer.working():
            result: knowledge_steps.Found = await result_of(handle)
        return result
    except ActivityError as error:
        reason: Reason = "client_unavailable"
        message = "No knowledge worker answered in time. See `cerebrum doctor`."
        if isinstance(error.cause, ApplicationError) and error.cause.non_retryable:
            reason, message = "error", error.cause.message
        failures = [
            Failure(collection=name, reason=reason, message=message) for name in collections
        ]
        return knowledge_steps.Found(failures=failures)
