"""The inference role: it answers routing requests, and cannot write to Postgres."""

from redis.asyncio import Redis
from temporalio.contrib.pydantic import pydantic_data_converter

from cerebrum import settings
from cerebrum.activities.wrapper import define_activity
from cerebrum.brain.cpu_limits import limit_blas_threads
from cerebrum.brain.router.service import InferenceService
from cerebrum.brain.store.records import read_only_database
from cerebrum.brain.store.redis_rpc import RedisRpc, RpcHandler
from cerebrum.brain.store.write_queue import WriteQueue
from cerebrum.knowledge.config import SetupLoader
from cerebrum.payloads.activities.routing import HEALTH, INFERENCE_QUEUE, REWARD, ROUTE
from cerebrum.runtime import lifecycle
from cerebrum.runtime.idle import IdleTimer
from cerebrum.store.redis.connection import connect_redis
from cerebrum.store.temporal_client import connect_temporal


async def serve(env: settings.Environment) -> None:
    limit_blas_threads()
    async with read_only_database(env["DATABASE_URL"]) as database:
        redis = connect_redis(env["REDIS_URL"])
        inference = InferenceService(database, WriteQueue(redis), SetupLoader())
        # Not `lifecycle.connect`, which writes: it migrates, and stores large messages.
        client = await lifecycle.wait_for_service(
            "Temporal", lambda: connect_temporal(env, pydantic_data_converter)
        )
        activities = [
            define_activity(ROUTE, inference.route),
            define_activity(REWARD, inference.reward),
            define_activity(HEALTH, inference.health),
        ]
        idle = IdleTimer("inference", env)
        answering = inference.run(_CountedRpc(redis, idle))
        await lifecycle.serve_activities(client, INFERENCE_QUEUE, activities, answering, idle)


class _CountedRpc(RedisRpc):
    """Counts each call as work, until its reply is sent."""

    def __init__(self, redis: Redis, idle: IdleTimer) -> None:
        super().__init__(redis)
        self._timer = idle

    async def _handle(self, message: bytes, handler: RpcHandler) -> None:
        with self._timer.working():
            await super()._handle(message, handler)
