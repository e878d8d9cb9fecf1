"""The worker: it knows its services only by their addresses."""

from __future__ import annotations

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

import psycopg
from temporalio.api.operatorservice import v1 as operator
from temporalio.client import Client
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from cerebrum import limits, settings
from cerebrum.activities import catalogue
from cerebrum.activities.services import Services
from cerebrum.connections import connect_temporal
from cerebrum.errors import CerebrumError, InputError
from cerebrum.models.dispatch import preload
from cerebrum.payloads import attributes
from cerebrum.runtime.converter import data_converter
from cerebrum.runtime.reaper import reap
from cerebrum.secrets import RedactingFormatter
from cerebrum.store.database import Database
from cerebrum.store.migrate import migrate
from cerebrum.workflows.job import JobWorkflow

_log = logging.getLogger("cerebrum.worker")
_ADDRESSES = ("TEMPORAL_ADDRESS", "DATABASE_URL", "REDIS_URL")
T = TypeVar("T")


def main() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(RedactingFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("cerebrum").setLevel(logging.INFO)
    try:
        asyncio.run(_serve())
    except InputError as error:
        print(f"The worker cannot start: {error}", file=sys.stderr)
        sys.exit(2)
    # Cached workflows are dropped at exit, and their clean-up code has no workflow to run in.
    sys.unraisablehook = lambda _: None


async def _serve() -> None:
    env = settings.environment()
    Services.check_config()
    if missing := [name for name in _ADDRESSES if name not in env]:
        raise InputError(
            "invalid_config", f"set {', '.join(missing)}, or use `cerebrum up` to embed them."
        )
    async with Database(env["DATABASE_URL"], patient=True, size=20) as database:
        services = Services(database, env["REDIS_URL"])
        importing = asyncio.create_task(asyncio.to_thread(preload, services.apis_in_use()))
        await _once_up("Postgres", lambda: migrate(database.url))
        client = await _once_up(
            "Temporal", lambda: connect_temporal(env, data_converter(services.blobs))
        )
        services.searchable = await _searchable(client)
        await importing
        gc.freeze()  # The SDKs' many objects would otherwise slow every full collection.
        await _work(client, services, env.get("CEREBRUM_READY_FILE"))


async def _work(client: Client, services: Services, ready_file: str | None) -> None:
    worker = Worker(
        client,
        task_queue=settings.TASK_QUEUE,
        workflows=[JobWorkflow],
        activities=catalogue.activities(services),
        # The sandbox guards only modules that it imports again for each job, at a large cost.
        # Import rules and replayed histories keep the workflow deterministic instead.
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_cached_workflows=200,
        max_concurrent_activities=5 * limits.MAX_PARALLEL,
        # How soon another worker takes over this one's jobs, and how soon a cancellation is seen.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        max_heartbeat_throttle_interval=timedelta(seconds=1),
        # A paid call is never cut short by a restart. Whoever stops the worker sets the deadline.
        graceful_shutdown_timeout=timedelta(days=1),
    )
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)

    async with asyncio.TaskGroup() as group:
        loops = [group.create_task(services.relay.run()), group.create_task(reap(client, services))]
        async with worker:
            _log.info("Serving the task queue '%s'.", settings.TASK_QUEUE)
            if ready_file:
                Path(ready_file).touch()
            await stopping.wait()
            _log.info("Stopping once the steps in flight have ended.")
        await services.drain()
        for loop in loops:
            loop.cancel()


async def _once_up(service: str, connect: Callable[[], Awaitable[T]]) -> T:
    tries = 0
    while True:
        try:
            return await connect()
        except InputError:
            raise
        except (CerebrumError, psycopg.OperationalError) as error:
            tries += 1
            if tries % 100 == 10:
                _log.warning("Waiting for %s: %s", service, error)
            await asyncio.sleep(0.2)


async def _searchable(client: Client) -> bool:
    """Setting an attribute that the namespace lacks would stall a job, so look first."""
    with suppress(RPCError):
        known = await client.operator_service.list_search_attributes(
            operator.ListSearchAttributesRequest(namespace=client.namespace)
        )
        found = known.custom_attributes
        if all(found.get(key.name) == int(key.indexed_value_type) for key in attributes.ALL):
            return True
    _log.info("This namespace lacks Cerebrum's search attributes; jobs run without them.")
    return False


if __name__ == "__main__":
    main()
