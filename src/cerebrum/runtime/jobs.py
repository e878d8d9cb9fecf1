"""The jobs role: a worker for the job workflow and its activities."""

import asyncio
import gc
import logging
from contextlib import suppress
from datetime import timedelta

from temporalio.api.operatorservice import v1 as operator
from temporalio.client import Client
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from cerebrum import limits, settings
from cerebrum.activities import brain_deciding, catalogue
from cerebrum.activities.services import Services
from cerebrum.intake import take_jobs
from cerebrum.models.config import load_config
from cerebrum.models.dispatch import ProviderClient, preload
from cerebrum.payloads import attributes
from cerebrum.runtime import openfang, serving
from cerebrum.runtime.executor import WorkflowExecutor
from cerebrum.runtime.reaper import reap
from cerebrum.store.database import Database
from cerebrum.workflows.job import JobWorkflow

_log = logging.getLogger("cerebrum.worker")


async def serve(env: settings.Environment) -> None:
    async with Database(env["DATABASE_URL"], patient=True, size=20) as database:
        config = load_config(settings.config_dir(settings.environment()))
        services = Services(database, env["REDIS_URL"], config, ProviderClient())
        importing = asyncio.create_task(asyncio.to_thread(preload, services.apis_in_use()))
        client = await serving.connect(database, services.blobs)
        services.searchable = await _has_search_attributes(client)
        await importing
        gc.freeze()  # The SDKs' many objects would otherwise slow every full collection.
        # Few young collections but frequent full ones, which alone free an evicted workflow.
        gc.set_threshold(10_000, 1, 1)
        await _work(client, services)


async def _work(client: Client, services: Services) -> None:
    worker = Worker(
        client,
        task_queue=settings.TASK_QUEUE,
        workflows=[JobWorkflow],
        activities=catalogue.activities(services),
        # The sandbox guards only modules that it imports again for each job, at a large cost.
        # Import rules and replayed histories keep the workflow deterministic instead.
        workflow_runner=UnsandboxedWorkflowRunner(),
        workflow_task_executor=WorkflowExecutor(),
        max_cached_workflows=200,
        max_concurrent_activities=6 * limits.MAX_PARALLEL,
        # A fan-out's activities start on this worker at once, saving Temporal a write for each.
        max_eager_activity_reservations_per_workflow_task=limits.MAX_PARALLEL,
        # How soon another worker takes over this one's jobs, and how soon a cancellation is seen.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        max_heartbeat_throttle_interval=timedelta(seconds=1),
        # A paid call is never cut short by a restart. Whoever stops the worker sets the deadline.
        graceful_shutdown_timeout=timedelta(days=1),
    )
    async with asyncio.TaskGroup() as group:
        background = (
            services.relay.run(),
            services.follow_config(),
            brain_deciding.follow_registry(),
            reap(client, services),
            services.workspaces.keep_house(),
            take_jobs(services.database, services.env),
        )
        loops = [group.create_task(loop) for loop in background]
        async with openfang.runner(client, services):
            await serving.until_stopped(worker)
        await services.drain()
        for loop in loops:
            loop.cancel()


async def _has_search_attributes(client: Client) -> bool:
    """Whether the namespace has our search attributes. Setting a missing one would stall a job."""
    with suppress(RPCError):
        known = await client.operator_service.list_search_attributes(
            operator.ListSearchAttributesRequest(namespace=client.namespace)
        )
        found = known.custom_attributes
        if all(found.get(key.name) == int(key.indexed_value_type) for key in attributes.ALL):
            return True
    _log.info("This namespace lacks Cerebrum's search attributes; jobs run without them.")
    return False
