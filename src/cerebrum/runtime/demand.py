"""The jobs role's loop that looks for the other roles' work, and requests those that have any.

It looks where the work waits, in Temporal, Postgres and Redis, so it does not matter who sent it.
"""

import asyncio
import logging
from contextlib import suppress
from datetime import timedelta
from typing import Any

from redis import RedisError
from temporalio import worker, workflow
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client

from cerebrum import settings
from cerebrum.brain.store.write_queue import WriteQueue
from cerebrum.payloads.activities.knowledge import BACKGROUND_QUEUE, KNOWLEDGE_QUEUE
from cerebrum.payloads.activities.routing import INFERENCE_QUEUE, LEARNER_QUEUE
from cerebrum.runtime.interceptors import OutboundInterceptor
from cerebrum.runtime.synced_revision import SyncedRevision
from cerebrum.store.database import Database
from cerebrum.store.redis.connection import connect_redis
from cerebrum.util.on_demand import DemandFiles, on_demand_roles
from cerebrum.util.urls import is_loopback

_log = logging.getLogger("cerebrum.worker")
_POLL_S = 0.5
_REMOTE_POLL_S = 2  # A hosted Temporal limits the rate of its lists.
_TIMEOUT = timedelta(seconds=10)
ROLES_BY_QUEUE = {
    KNOWLEDGE_QUEUE: "knowledge",
    BACKGROUND_QUEUE: "background",
    INFERENCE_QUEUE: "inference",
    LEARNER_QUEUE: "learner",
}
# While its variable is set, a role has something outside the stack to keep watching.
_WATCHED = {
    "CEREBRUM_KNOWLEDGE_DIR": "background",
    "QDRANT_URL": "knowledge",
    "SLACK_BOT_TOKEN": "api",
}
_STORED_WORK = """
    SELECT (SELECT revision FROM knowledge_revision) AS revision,
           EXISTS (SELECT FROM routing_trainings WHERE result IS NULL AND error IS NULL)
           OR EXISTS (SELECT FROM routing_tenants WHERE due_at <= now()) AS has_training,
           EXISTS (SELECT FROM routing_decisions WHERE vector IS NOT NULL AND NOT is_erased)
           OR EXISTS (SELECT FROM routing_decisions WHERE is_erased AND text = '') AS has_indexing
"""


class DemandWatcher:
    def __init__(self, client: Client, database: Database, env: settings.Environment) -> None:
        self._client, self._database, self._env = client, database, env
        self._roles = on_demand_roles(env)
        self._queues = [queue for queue, role in ROLES_BY_QUEUE.items() if role in self._roles]
        self._writes = WriteQueue(connect_redis(env["REDIS_URL"]))
        self._synced = SyncedRevision(env)
        self.poll_s = _POLL_S if is_loopback(f"//{env['TEMPORAL_ADDRESS']}") else _REMOTE_POLL_S

    def interceptors(self) -> list[worker.Interceptor]:
        """Request a role as soon as one of this worker's jobs schedules an activity for it.

        `run` would see the activity up to 5 s later, as Temporal caches a queue's statistics.
        """
        if not self._queues:
            return []
        files, queues = DemandFiles.of(self._env), self._queues

        class RequestingOutbound(worker.WorkflowOutboundInterceptor):
            def start_activity(
                self, input: worker.StartActivityInput
            ) -> workflow.ActivityHandle[Any]:
                if input.task_queue in queues and not workflow.unsafe.is_replaying():
                    files.request(ROLES_BY_QUEUE[input.task_queue])
                return super().start_activity(input)

        return [OutboundInterceptor(RequestingOutbound)]

    async def run(self) -> None:
        if not self._roles:
            return
        files, last_error = DemandFiles.of(self._env), None
        while True:
            try:
                for role in (await self._roles_with_work()).intersection(self._roles):
                    files.request(role)
                files.record_check()
                last_error = None
            except Exception as error:  # If this lasts, the supervisor starts every role.
                if last_error != (last_error := str(error)):
                    _log.warning("Cannot tell which roles have work: %s", error)
            await asyncio.sleep(self.poll_s)

    async def _roles_with_work(self) -> set[str]:
        env = settings.environment()
        roles = {role for variable, role in _WATCHED.items() if variable in env}
        if not self._queues:
            return roles
        (stored,) = await self._database.rows(_STORED_WORK)
        if await self._has_knowledge_work(stored["revision"]):
            roles.add("knowledge")
        if stored["has_training"]:
            roles |= {"background", "learner"}
        if stored["has_indexing"] or await self._has_queued_writes():
            roles.add("learner")
        return roles | await self._roles_with_workflows()

    async def _roles_with_workflows(self) -> set[str]:
        queues = ", ".join(f"'{queue}'" for queue in self._queues)
        query = f"ExecutionStatus = 'Running' AND TaskQueue IN ({queues})"
        running = self._client.list_workflows(query, rpc_timeout=_TIMEOUT)
        return {ROLES_BY_QUEUE[run.task_queue] async for run in running}

    async def _has_knowledge_work(self, revision: int) -> bool:
        if "knowledge" not in self._roles or not revision:  # Jobs do not search an empty store.
            return False
        if revision != self._synced.read():
            return True
        # A job's search is an activity, with no workflow of its own on that queue.
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=KNOWLEDGE_QUEUE),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
            report_stats=True,
        )
        queue = await self._client.workflow_service.describe_task_queue(request, timeout=_TIMEOUT)
        # An older server has no statistics, so there the role stays on.
        return not queue.HasField("stats") or queue.stats.approximate_backlog_count > 0

    async def _has_queued_writes(self) -> bool:
        with suppress(RedisError):  # The learner could not read them either.
            return "learner" in self._roles and await self._writes.has_entries()
        return False
