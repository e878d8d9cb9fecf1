"""The OpenFang worker. It has its own queue, so that slow agents block no other activity."""

from datetime import timedelta

from temporalio.client import Client
from temporalio.worker import Worker

from cerebrum.activities import registry
from cerebrum.activities.services import Services
from cerebrum.payloads.activities.brain import OPENFANG_QUEUE
from cerebrum.runtime.build_id import BUILD_ID

_AGENTS_AT_ONCE = 16


def create_worker(client: Client, services: Services) -> Worker:
    return Worker(
        client,
        task_queue=OPENFANG_QUEUE,
        build_id=BUILD_ID,
        activities=registry.handoffs(services),
        max_concurrent_activities=_AGENTS_AT_ONCE,
        max_heartbeat_throttle_interval=timedelta(seconds=1),
        graceful_shutdown_timeout=timedelta(days=1),
    )
