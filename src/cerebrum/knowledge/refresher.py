"""Following CEREBRUM_KNOWLEDGE_DIR. It polls, which works on every kind of file system."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable

from cerebrum import settings
from cerebrum.knowledge import reading
from cerebrum.knowledge.ingest import Ingester
from cerebrum.knowledge.problems import failure_of
from cerebrum.knowledge.setup import Setup
from cerebrum.payloads.knowledge import Failure

_log = logging.getLogger(__name__)
_EVERY_S = 0.5
_RETRY_S = 5
# Scanning a very large folder takes at most one part in this many of a core.
_IDLE_RATIO = 5


class Refresher:
    def __init__(self, ingester: Ingester, current: Callable[[], Setup]) -> None:
        self._ingester = ingester
        self._current = current
        self._ingested: tuple[object, ...] = ()
        self._files: dict[str, tuple[int, ...]] = {}
        self._failure: Failure | None = None
        self._scan_s = 0.0

    async def run(self) -> None:
        failed: tuple[settings.Environment, float] | None = None
        while True:
            env = settings.environment()
            resting = failed and failed[0] == env and time.monotonic() < failed[1]
            if (folder := settings.knowledge_dir(env)) and not resting:
                await self._check(str(folder))
                failed = (env, time.monotonic() + _RETRY_S) if self._failure else None
            await asyncio.sleep(max(_EVERY_S, self._scan_s * _IDLE_RATIO))

    async def _check(self, folder: str) -> None:
        try:
            await self._refresh(folder)
            self._failure = None
        except Exception as error:
            failure, self._ingested = failure_of("hub", error), ()
            if failure != self._failure:
                _log.error("Cannot follow %s: %s", folder, failure.message)
            self._failure = failure
        await self._ingester.hub.record_check(folder, self._failure)

    async def _refresh(self, folder: str) -> None:
        setup, hub, began = self._current(), self._ingester.hub, time.monotonic()
        files = (await asyncio.to_thread(reading.listing, folder)).files
        self._scan_s = time.monotonic() - began
        target = (folder, setup.stamp, setup.qdrant)
        if (target, files) == (self._ingested, self._files):
            return
        untouched = [path for path, status in files.items() if self._files.get(path) == status]
        report = await self._ingester.ingest(
            setup, folder, lambda _: None, by_command=False, untouched=untouched
        )
        for earlier in await hub.only_followed():
            if earlier != folder:
                await hub.forget(earlier)
        self._ingested, self._files = target, files
        _log.info("%s: %d files changed, %d removed.", folder, report.changed, report.removed)
        for remark in (*report.skipped[:20], *report.warnings):
            _log.warning("%s: %s", remark.path, remark.reason)
