"""The loop that follows CEREBRUM_KNOWLEDGE_DIR. It polls, which works on every file system."""

import asyncio
import logging
import time
from collections.abc import Callable

from cerebrum import settings
from cerebrum.knowledge.config import KnowledgeSetup
from cerebrum.knowledge.errors import to_failure
from cerebrum.knowledge.ingest import documents
from cerebrum.knowledge.ingest.ingester import Ingester
from cerebrum.payloads.knowledge import RetrievalFailure

_log = logging.getLogger(__name__)
_POLL_S = 0.5
_LONG_INGEST_S = 2
_FIRST_RETRY_S, _MAX_RETRY_S = 1, 30
# Sleep this many times as long as a scan took, to limit CPU use on a very large folder.
_IDLE_RATIO = 5


class _FolderChanged(Exception):
    """The folder changed during a long ingest, which restarts with the smallest files."""


class Refresher:
    def __init__(self, ingester: Ingester, load_setup: Callable[[], KnowledgeSetup]) -> None:
        self._ingester = ingester
        self._load_setup = load_setup
        self._last_attempt: object = None
        """The settings and files of the latest ingest, whether or not it succeeded."""
        self._ingested: dict[str, tuple[int, ...]] = {}
        self._failure: RetrievalFailure | None = None
        self._retry_s = self._retry_at = self._scan_s = 0.0

    async def run(self) -> None:
        while True:
            if folder := settings.knowledge_dir(settings.environment()):
                await self._check(str(folder))
            else:
                self._last_attempt = None
            await asyncio.sleep(max(_POLL_S, self._scan_s * _IDLE_RATIO))

    async def _check(self, folder: str) -> None:
        try:
            setup, began = self._load_setup(), time.monotonic()
            files = (await asyncio.to_thread(documents.list_folder, folder)).files
            self._scan_s = time.monotonic() - began
            if (setup, files) != self._last_attempt or (self._failure and began >= self._retry_at):
                self._last_attempt = (setup, files)
                await self._ingest(setup, folder, files)
        except _FolderChanged:
            return
        except Exception as error:
            if (failure := to_failure("hub", error)) != self._failure:
                _log.error("Cannot follow %s: %s", folder, failure.message)
            self._failure = failure
            self._retry_s = min(max(2 * self._retry_s, _FIRST_RETRY_S), _MAX_RETRY_S)
            self._retry_at = time.monotonic() + self._retry_s
        await self._ingester.hub.record_check(folder, self._failure)

    async def _ingest(
        self, setup: KnowledgeSetup, folder: str, files: dict[str, tuple[int, ...]]
    ) -> None:
        untouched = [path for path, status in files.items() if self._ingested.get(path) == status]
        self._ingested = {path: files[path] for path in untouched}
        scanned_at = time.monotonic()

        async def rescan() -> None:
            nonlocal scanned_at
            if time.monotonic() - scanned_at > max(_LONG_INGEST_S, self._scan_s * _IDLE_RATIO):
                if (await asyncio.to_thread(documents.list_folder, folder)).files != files:
                    self._last_attempt = None
                    raise _FolderChanged
                scanned_at = time.monotonic()

        report = await self._ingester.ingest(
            setup, folder, lambda _: None, by_command=False, untouched=untouched, pause=rescan
        )
        for earlier in await self._ingester.hub.only_followed():
            if earlier != folder:
                await self._ingester.hub.forget(earlier)
        self._ingested, self._failure, self._retry_s = files, None, 0
        _log.info("%s: %d files changed, %d removed.", folder, report.changed, report.removed)
        for notice in (*report.skipped[:20], *report.warnings):
            _log.warning("%s: %s", notice.path, notice.reason)
