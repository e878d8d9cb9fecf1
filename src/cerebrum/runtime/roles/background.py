"""The background role, which ingests documents, follows the hub and dispatches trainings."""

import asyncio
from functools import partial

from cerebrum import settings
from cerebrum.activities.knowledge import ingest
from cerebrum.brain.store.trainings import TrainingStore
from cerebrum.brain.training import training_queue
from cerebrum.knowledge.activity_client import call_activity
from cerebrum.knowledge.config import SetupLoader
from cerebrum.knowledge.ingest.ingester import Ingester
from cerebrum.knowledge.ingest.refresher import Refresher
from cerebrum.payloads.activities.knowledge import BACKGROUND_QUEUE, SYNC
from cerebrum.runtime import lifecycle
from cerebrum.runtime.idle import IdleTimer
from cerebrum.store.blobs import BlobStore
from cerebrum.store.database import Database


async def serve(env: settings.Environment) -> None:
    load_setup = SetupLoader()
    async with Database(env["DATABASE_URL"], retry_forever=True, size=4) as database:
        client = await lifecycle.connect(database, BlobStore(database))
        ingester = Ingester(database, partial(call_activity, client, SYNC))
        activities = ingest.activities(ingester, load_setup)

        async def loops() -> None:
            trainings = training_queue.dispatch(TrainingStore(database), client)
            await asyncio.gather(Refresher(ingester, load_setup).run(), trainings)

        idle = IdleTimer("background", env)
        await lifecycle.serve_activities(client, BACKGROUND_QUEUE, activities, loops(), idle)
