"""The jobs role: a worker for the job workflow and its activities."""

import asyncio
import gc
from datetime import timedelta

from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from cerebrum import limits, settings
from cerebrum.activities import registry
from cerebrum.activities.brain import decision
from cerebrum.activities.services import Services
from cerebrum.integrations.webhooks.notifier import Notifier
from cerebrum.jobs.erasure.background import run_erasures
from cerebrum.jobs.redis_intake import run_intake
from cerebrum.llm.config import load_config
from cerebrum.llm.provider_client import ProviderClient, preload
from cerebrum.runtime import fairness, heartbeat_timeouts, lifecycle, openfang
from cerebrum.runtime.build_id import BUILD_ID
from cerebrum.runtime.demand import DemandWatcher
from cerebrum.runtime.executor import WorkflowExecutor
from cerebrum.runtime.namespace import has_search_attributes
from cerebrum.runtime.reaper import run_reaper
from cerebrum.store.database import Database
from cerebrum.store.jobs.costs import fold_spend_forever
from cerebrum.util.tasks import cancel_until_done
from cerebrum.workflows.job import JobWorkflow


async def serve(env: settings.Environment) -> None:
    async with Database(env["DATABASE_URL"], retry_forever=True, size=20) as database:
        config = load_config(settings.config_dir(settings.environment()))
        services = Services(database, env["REDIS_URL"], config, ProviderClient())
        gc.set_threshold(200_000)  # for the SDKs' imports
        importing = asyncio.create_task(asyncio.to_thread(preload, services.apis_in_use()))
        client = await lifecycle.connect(database, services.blobs)
        services.searchable = await has_search_attributes(client)
        await importing
        gc.freeze()  # The SDKs' many objects would otherwise slow every full collection.
        # Few young collections but frequent full ones, which alone free an evicted workflow.
        gc.set_threshold(10_000, 1, 1)
        await _work(client, services)


async def _work(client: Client, services: Services) -> None:
    demand = DemandWatcher(client, services.database, services.env)
    worker = Worker(
        client,
        task_queue=settings.TASK_QUEUE,
        build_id=BUILD_ID,
        workflows=[JobWorkflow],
        activities=registry.activities(services),
        # The sandbox guards only modules that it imports again for each job, at a large cost.
        # Import rules and replayed histories keep the workflow deterministic instead.
        workflow_runner=UnsandboxedWorkflowRunner(),
        workflow_task_executor=WorkflowExecutor(),
        interceptors=[
            fairness.interceptor(),
            *demand.interceptors(),
            *heartbeat_timeouts.interceptors(),
        ],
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
            decision.watch_registry(services),
            demand.run(),
            fold_spend_forever(services.database),
            run_reaper(client, services),
            services.workspaces.sweep_forever(),
            services.workspaces.drop_erased_forever(),
            run_erasures(services.database, services.env, lambda: services.config.controls),
            run_intake(services.database, services.env),
            Notifier(services.database, lambda: services.env).run(),
        )
        loops = [group.create_task(loop) for loop in background]
        async with openfang.create_worker(client, services):
            await lifecycle.run_until_stopped(worker)
        await services.drain()
        await cancel_until_done(*loops)
