"""The background role: it parses and embeds, and follows CEREBRUM_KNOWLEDGE_DIR."""

from __future__ import annotations

from functools import partial

from cerebrum import settings
from cerebrum.activities import ingesting
from cerebrum.knowledge.errands import run_errand
from cerebrum.knowledge.ingest import Ingester
from cerebrum.knowledge.refresher import Refresher
from cerebrum.knowledge.setup import Current
from cerebrum.payloads.knowledge_steps import BACKGROUND_QUEUE, SYNC
from cerebrum.runtime import serving
from cerebrum.store.blobs import Blobs
from cerebrum.store.database import Database


async def serve(env: settings.Environment) -> None:
    current = Current()
    async with Database(env["DATABASE_URL"], patient=True, size=4) as database:
        client = await serving.connect(database, Blobs(database))
        ingester = Ingester(database, partial(run_errand, client, SYNC))
        activities = ingesting.activities(ingester, current)
        refresher = Refresher(ingester, current)
        await serving.serve_errands(client, BACKGROUND_QUEUE, activities, refresher.run())
