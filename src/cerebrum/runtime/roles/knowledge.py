"""The knowledge role, which indexes and searches. Only it opens the embedded Qdrant."""

import asyncio
import logging
from contextlib import ExitStack, suppress
from pathlib import Path

from cerebrum import settings
from cerebrum.activities.knowledge import search
from cerebrum.knowledge.config import SetupLoader
from cerebrum.knowledge.retrieval.index import SearchIndex
from cerebrum.payloads.activities.knowledge import KNOWLEDGE_QUEUE
from cerebrum.runtime import lifecycle
from cerebrum.runtime.idle import IdleTimer
from cerebrum.runtime.synced_revision import SyncedRevision
from cerebrum.store.blobs import BlobStore
from cerebrum.store.database import Database
from cerebrum.store.knowledge import KnowledgeStore
from cerebrum.util.locks import try_lock

_log = logging.getLogger("cerebrum.worker")


async def serve(env: settings.Environment) -> None:
    load_setup = SetupLoader()
    with ExitStack() as exit_stack:
        if not (qdrant := load_setup().qdrant).url:
            with suppress(OSError):  # a folder that cannot be used is reported by each search
                await _lock_qdrant_folder(qdrant.folder, exit_stack)
        async with Database(env["DATABASE_URL"], retry_forever=True, size=4) as database:
            blobs, index = BlobStore(database), SearchIndex(KnowledgeStore(database), load_setup)
            client = await lifecycle.connect(database, blobs)
            activities = search.activities(index, blobs)
            syncing = index.sync_forever(SyncedRevision(env).write)
            idle = IdleTimer("knowledge", env)
            await lifecycle.serve_activities(client, KNOWLEDGE_QUEUE, activities, syncing, idle)


async def _lock_qdrant_folder(folder: Path, exit_stack: ExitStack) -> None:
    """Wait for the embedded Qdrant's lock. A second worker would fail every search it took."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder.with_suffix(".lock")
    path.touch(mode=0o600)
    lock = exit_stack.enter_context(path.open("ab"))
    if not try_lock(lock):
        _log.info("Another knowledge worker has %s. This one stands by.", folder)
    while not try_lock(lock):
        await asyncio.sleep(0.5)
