"""The learner role: it trains the router, and makes all of routing's writes."""

import os

from cerebrum import settings
from cerebrum.activities.wrapper import define_activity
from cerebrum.brain.cpu_limits import NICENESS, limit_blas_threads
from cerebrum.brain.store.records import RoutingRecords
from cerebrum.brain.store.write_queue import WriteQueue
from cerebrum.brain.store.writer import RoutingWriter
from cerebrum.brain.training.service import TrainingService
from cerebrum.knowledge.config import SetupLoader
from cerebrum.payloads.activities.routing import LEARNER_QUEUE, ROLL_BACK, SIMILAR, TRAIN
from cerebrum.runtime import lifecycle
from cerebrum.runtime.idle import IdleTimer
from cerebrum.store.blobs import BlobStore
from cerebrum.store.database import Database
from cerebrum.store.redis.connection import connect_redis


async def serve(env: settings.Environment) -> None:
    limit_blas_threads()
    os.nice(NICENESS)  # before any thread starts, as each inherits it
    current = SetupLoader()
    async with Database(env["DATABASE_URL"], retry_forever=True, size=4) as database:
        client = await lifecycle.connect(database, BlobStore(database))
        writer = RoutingWriter(
            RoutingRecords(database), WriteQueue(connect_redis(env["REDIS_URL"])), current
        )
        learner = TrainingService(database, writer, current)
        activities = [
            define_activity(TRAIN, learner.train),
            define_activity(ROLL_BACK, learner.roll_back),
            define_activity(SIMILAR, writer.similar),
        ]
        idle = IdleTimer("learner", env)
        await lifecycle.serve_activities(client, LEARNER_QUEUE, activities, writer.run(), idle)
