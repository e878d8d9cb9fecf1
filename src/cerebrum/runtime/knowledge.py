"""The knowledge role: it stores and searches, and is the only one to open the embedded Qdrant."""

from __future__ import annotations

import asyncio
import fcntl
import logging
from contextlib import ExitStack, suppress
from pathlib import Path

from cerebrum import settings
from cerebrum.activities import searching
from cerebrum.knowledge.index import Index
from cerebrum.knowledge.setup import Current
from cerebrum.payloads.knowledge_steps import KNOWLEDGE_QUEUE
from cerebrum.runtime import serving
from cerebrum.store.blobs import Blobs
from cerebrum.store.database import Database
from cerebrum.store.knowledge import Knowledge

_log = logging.getLogger("cerebrum.worker")


async def serve(env: settings.Environment) -> None:
    current = Current()
    with ExitStack() as held:
        if not (qdrant := current().qdrant).url:
            with suppress(OSError):  # a folder that cannot be used is reported by each search
                await _take_turn(qdrant.folder, held)
        async with Database(env["DATABASE_URL"], patient=True, size=4) as database:
            blobs, index = Blobs(database), Index(Knowledge(database), current)
            client = await serving.connect(database, blobs)
            activities = searching.activities(index, blobs)
            await serving.serve_errands(client, KNOWLEDGE_QUEUE, activities, index.keep_up())


async def _take_turn(folder: Path, held: ExitStack) -> None:
    """A second worker on one folder stands by: it would fail every search that it took."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder.with_suffix(".lock")
    path.touch(mode=0o600)
    lock, said = held.enter_context(path.open("ab")), False
    while True:
        try:
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not said:
                _log.info("Another knowledge worker has %s. This one stands by.", folder)
            said = True
            await asyncio.sleep(0.5)
