"""The inference role: it answers routing requests, and cannot write to Postgres."""

from temporalio.contrib.pydantic import pydantic_data_converter

from cerebrum import settings
from cerebrum.activities.manners import define
from cerebrum.brain.inference import Inference
from cerebrum.brain.threads import one_core_for_sums
from cerebrum.connections import connect_temporal
from cerebrum.knowledge.setup import Current
from cerebrum.payloads.routing import HEALTH, INFERENCE_QUEUE, REWARD, ROUTE
from cerebrum.runtime import serving
from cerebrum.store.redis import connect_redis
from cerebrum.store.routing import read_only
from cerebrum.store.routing_inbox import Inbox
from cerebrum.store.routing_line import Line


async def serve(env: settings.Environment) -> None:
    one_core_for_sums()
    async with read_only(env["DATABASE_URL"]) as database:
        redis = connect_redis(env["REDIS_URL"])
        inference = Inference(database, Inbox(redis), Current())
        # Not `serving.connect`, which writes: it migrates, and stores large messages.
        client = await serving.once_up(
            "Temporal", lambda: connect_temporal(env, pydantic_data_converter)
        )
        activities = [
            define(ROUTE, inference.route),
            define(REWARD, inference.reward),
            define(HEALTH, inference.health),
        ]
        await serving.serve_errands(client, INFERENCE_QUEUE, activities, inference.run(Line(redis)))
