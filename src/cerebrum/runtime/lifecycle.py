"""Start-up and shutdown that the roles share: connect, report readiness, stop on a signal."""

import asyncio
import logging
import signal
import threading
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import psycopg
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from cerebrum import settings
from cerebrum.errors import CerebrumError, InputError
from cerebrum.runtime import heartbeat_timeouts
from cerebrum.runtime.build_id import BUILD_ID
from cerebrum.runtime.idle import IdleTimer
from cerebrum.store.blobs import BlobStore
from cerebrum.store.data_converter import data_converter
from cerebrum.store.database import Database
from cerebrum.store.migrate import migrate
from cerebrum.store.temporal_client import connect_temporal
from cerebrum.util.tasks import cancel_until_done
from cerebrum.workflows.single_activity import SingleActivityWorkflow

_log = logging.getLogger("cerebrum.worker")
T = TypeVar("T")

ready = threading.Event()
"""Set while this process accepts work."""


async def connect(database: Database, blobs: BlobStore) -> Client:
    """Wait for Postgres and Temporal, and apply the migrations."""
    env = settings.environment()
    await wait_for_service("Postgres", lambda: migrate(database.url))
    return await wait_for_service("Temporal", lambda: connect_temporal(env, data_converter(blobs)))


def announce_ready() -> None:
    ready.set()
    if ready_file := settings.environment().get("CEREBRUM_READY_FILE"):
        Path(ready_file).touch()


async def run_until_stopped(worker: Worker, idle: IdleTimer | None = None) -> None:
    """Run until a signal, or until the role is idle. Only a signal interrupts its work."""
    stopping = asyncio.Event()

    def stop() -> None:
        stopping.set()
        for task in idle.in_flight if idle and idle.may_rest else ():
            task.cancel()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    async with worker:
        _log.info("Serving the task queue '%s'.", worker.task_queue)
        announce_ready()
        endings = [stopping.wait(), *([idle.wait_until_idle()] if idle else [])]
        _, others = await asyncio.wait(
            map(asyncio.ensure_future, endings), return_when=asyncio.FIRST_COMPLETED
        )
        for other in others:
            other.cancel()
        ready.clear()
        _log.info("Stopping once the steps in flight have ended.")


async def serve_activities(
    client: Client,
    queue: str,
    activities: Sequence[Callable[..., Any]],
    loop: Coroutine[Any, Any, None],
    idle: IdleTimer,
) -> None:
    """Serve activities that are safe to interrupt, while the role's background `loop` runs."""
    worker = Worker(
        client,
        task_queue=queue,
        build_id=BUILD_ID,
        workflows=[SingleActivityWorkflow],
        activities=activities,
        workflow_runner=UnsandboxedWorkflowRunner(),
        interceptors=[idle, *heartbeat_timeouts.interceptors()],
        max_cached_workflows=0,
        max_heartbeat_throttle_interval=timedelta(milliseconds=500),
        # An activity that arrives just as the role goes to rest is finished first.
        graceful_shutdown_timeout=timedelta(days=1 if idle.may_rest else 0),
    )
    async with asyncio.TaskGroup() as group:
        looping = group.create_task(loop)
        await run_until_stopped(worker, idle)
        if idle.may_rest and idle.in_flight:
            await asyncio.wait(idle.in_flight)
        await cancel_until_done(looping)


async def wait_for_service(service: str, connect: Callable[[], Awaitable[T]]) -> T:
    tries = 0
    while True:
        try:
            return await connect()
        except InputError:
            raise
        except (CerebrumError, psycopg.OperationalError) as error:
            tries += 1
            if tries % 400 == 40:
                _log.warning("Waiting for %s: %s", service, error)
            await asyncio.sleep(0.05)
