"""The learner role: it trains the router, and makes all of routing's writes."""

import os

from cerebrum import settings
from cerebrum.activities.manners import define
from cerebrum.brain.keeping import Keeper
from cerebrum.brain.learning import Learner
from cerebrum.brain.threads import NICENESS, one_core_for_sums
from cerebrum.knowledge.setup import Current
from cerebrum.payloads.routing import LEARNER_QUEUE, ROLL_BACK, SIMILAR, TRAIN
from cerebrum.runtime import serving
from cerebrum.store.blobs import Blobs
from cerebrum.store.database import Database
from cerebrum.store.redis import connect_redis
from cerebrum.store.routing import RoutingRecords
from cerebrum.store.routing_inbox import Inbox


async def serve(env: settings.Environment) -> None:
    one_core_for_sums()
    os.nice(NICENESS)  # before any thread starts, as each inherits it
    current = Current()
    async with Database(env["DATABASE_URL"], patient=True, size=4) as database:
        client = await serving.connect(database, Blobs(database))
        writer = Keeper(RoutingRecords(database), Inbox(connect_redis(env["REDIS_URL"])), current)
        learner = Learner(database, writer, current)
        activities = [
            define(TRAIN, learner.train),
            define(ROLL_BACK, learner.roll_back),
            define(SIMILAR, writer.similar),
        ]
        await serving.serve_errands(client, LEARNER_QUEUE, activities, writer.run())
