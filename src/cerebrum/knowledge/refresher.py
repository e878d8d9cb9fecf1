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
_LONG_INGEST_S = 2
_FIRST_RETRY_S, _LAST_RETRY_S = 1, 30
# Scanning a very large folder takes at most one part in this many of a core.
_IDLE_RATIO = 5


class _Outdated(Exception):
    """The folder changed during a long ingest, which starts again with the small files."""


class Refresher:
    def __init__(self, ingester: Ingester, current: Callable[[], Setup]) -> None:
        self._ingester = ingester
        self._current = current
        self._tried: object = None
        """The settings and files of the latest ingest, whether or not it succeeded."""
        self._ingested: dict[str, tuple[int, ...]] = {}
        self._failure: Failure | None = None
        self._retry_s = self._retry_at = self._scan_s = 0.0

    async def run(self) -> None:
        while True:
            if folder := settings.knowledge_dir(settings.environment()):
                await self._check(str(folder))
            else:
                self._tried = None
            await asyncio.sleep(max(_EVERY_S, self._scan_s * _IDLE_RATIO))

    async def _check(self, folder: str) -> None:
        try:
            setup, began = self._current(), time.monotonic()
            files = (await asyncio.to_thread(reading.listing, folder)).files
            self._scan_s = time.monotonic() - began
            if (setup, files) != self._tried or (self._failure and began >= self._retry_at):
                self._tried = (setup, files)
                await self._ingest(setup, folder, files)
        except _Outdated:
            return
        except Exception as error:
            if (failure := failure_of("hub", error)) != self._failure:
                _log.error("Cannot follow %s: %s", folder, failure.message)
            self._failure = failure
            self._retry_s = min(max(2 * self._retry_s, _FIRST_RETRY_S), _LAST_RETRY_S)
            self._retry_at = time.monotonic() + self._retry_s
        await self._ingester.hub.record_check(folder, self._failure)

    async def _ingest(self, setup: Setup, folder: str, files: dict[str, tuple[int, ...]]) -> None:
        untouched = [path for path, status in files.items() if self._ingested.get(path) == status]
        self._ingested = {path: files[path] for path in untouched}
        looked = time.monotonic()

        async def look_again() -> None:
            nonlocal looked
            if time.monotonic() - looked > max(_LONG_INGEST_S, self._scan_s * _IDLE_RATIO):
                if (await asyncio.to_thread(reading.listing, folder)).files != files:
                    self._tried = None
                    raise _Outdated
                looked = time.monotonic()

        report = await self._ingester.ingest(
            setup, folder, lambda _: None, by_command=False, untouched=untouched, pause=look_again
        )
        for earlier in await self._ingester.hub.only_followed():
            if earlier != folder:
                await self._ingester.hub.forget(earlier)
        self._ingested, self._failure, self._retry_s = files, None, 0
        _log.info("%s: %d files changed, %d removed.", folder, report.changed, report.removed)
        for remark in (*report.skipped[:20], *report.warnings):
            _log.warning("%s: %s", remark.path, remark.reason)
