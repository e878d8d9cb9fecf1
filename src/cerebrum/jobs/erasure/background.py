"""The worker's loop that finishes interrupted erasures, and erases jobs by age."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from datetime import timedelta

from cerebrum.jobs.erasure import backfill
from cerebrum.jobs.erasure.eraser import Eraser
from cerebrum.jobs.erasure.steps import JOB_STEPS
from cerebrum.llm.config import TeamControls
from cerebrum.settings import Environment
from cerebrum.store.database import Database
from cerebrum.store.holds import HoldStore

_log = logging.getLogger(__name__)
_POLL_S = 2
_RETENTION_POLL_S = 10
_RETENTION_BATCH = 500


async def run_erasures(
    database: Database, env: Environment, controls: Callable[[], TeamControls]
) -> None:
    eraser, holds = Eraser(database, env), HoldStore(database)
    has_old_jobs, expired_at, last_error = True, -math.inf, None
    while True:
        is_busy = False
        try:
            if erasure_id := await eraser.records.take_due():
                await eraser.advance(erasure_id)
                is_busy = True
            days = controls().retention_days
            if days and time.monotonic() > expired_at + _RETENTION_POLL_S:
                if await erase_expired(eraser, timedelta(days=days)):
                    is_busy = True
                else:
                    expired_at = time.monotonic()
            if has_old_jobs := has_old_jobs and bool(await holds.unscanned(1)):
                is_busy = await backfill.scan_next_batch(holds, await eraser.steps.histories())
            last_error = None
        except Exception as error:
            if last_error != (last_error := str(error)):
                _log.warning("Erasure will be tried again: %s", error)
        await asyncio.sleep(0 if is_busy else _POLL_S)


async def erase_expired(eraser: Eraser, age: timedelta) -> bool:
    """Begin to erase a batch of the jobs that ended over `age` ago. Return False if none did."""
    expired: list[tuple[str | None, list[str]]] = []
    expired += (await eraser.jobs.expired(age, _RETENTION_BATCH)).items()
    if await eraser.jobs.expire_files(age) and not expired:
        expired = [(None, [])]
    for tenant, job_ids in expired:
        erasure_id = await eraser.records.create(
            "retention", tenant, job_ids, "retention_days", JOB_STEPS
        )
        await eraser.advance(erasure_id)
    return bool(expired)
