"""The background role, which ingests documents, follows the hub and dispatches trainings."""

import asyncio
from functools import partial

from cerebrum import settings
from cerebrum.activities import ingesting
from cerebrum.brain import training_queue
from cerebrum.knowledge.errands import run_errand
from cerebrum.knowledge.ingest import Ingester
from cerebrum.knowledge.refresher import Refresher
from cerebrum.knowledge.setup import Current
from cerebrum.payloads.knowledge_steps import BACKGROUND_QUEUE, SYNC
from cerebrum.runtime import serving
from cerebrum.store.blobs import Blobs
from cerebrum.store.checkpoints import Trainings
from cerebrum.store.database import Database


async def serve(env: settings.Environment) -> None:
    load_setup = Current()
    async with Database(env["DATABASE_URL"], patient=True, size=4) as database:
        client = await serving.connect(database, Blobs(database))
        ingester = Ingester(database, partial(run_errand, client, SYNC))
        activities = ingesting.activities(ingester, load_setup)

        async def loops() -> None:
            trainings = training_queue.hand_out(Trainings(database), client)
            await asyncio.gather(Refresher(ingester, load_setup).run(), trainings)

        await serving.serve_errands(client, BACKGROUND_QUEUE, activities, loops())
