"""Bringing Postgres in line with a folder, and embedding what is new."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence

from cerebrum.errors import CerebrumError
from cerebrum.knowledge import reading
from cerebrum.knowledge.embedding import embed, to_bytes
from cerebrum.knowledge.problems import check_embedders
from cerebrum.knowledge.setup import Setup
from cerebrum.payloads.knowledge import QDRANT_NAMES
from cerebrum.payloads.knowledge_steps import Ingested, Synced, SyncRequest
from cerebrum.store.database import Database
from cerebrum.store.hub import Hub, HubFile
from cerebrum.store.knowledge import Knowledge

Show = Callable[[str], None]

_BATCH = 64
_MOST_REMARKS = 1_000


class Ingester:
    def __init__(
        self, database: Database, sync: Callable[[SyncRequest], Awaitable[Synced]]
    ) -> None:
        """`sync` has the knowledge role bring Qdrant in line with Postgres."""
        self.hub = Hub(database)
        self._knowledge = Knowledge(database)
        self._sync = sync
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def ingest(
        self,
        setup: Setup,
        folder: str,
        show: Show,
        *,
        by_command: bool,
        untouched: Collection[str] = (),
    ) -> Ingested:
        """Files known to be `untouched` are not even read."""
        setup.check_guard()
        check_embedders(await self._knowledge.embedders(), setup.stamp)
        show("Waiting for another ingest of this folder")
        async with self._turns[folder]:
            show("Reading the folder")
            found = await asyncio.to_thread(reading.listing, folder)
            await self.hub.begin(folder, by_command=by_command)
            report = Ingested(skipped=list(found.unreadable))
            known = await self.hub.digests(folder)
            kept = {path for path in untouched if path in known and path in found.files}
            todo = [path for path in found.files if path not in kept]
            kept |= await self._store_files(setup, todo, known, report, show)
            # Last, so that a renamed file can still take its vectors from its old name.
            if gone := known.keys() - kept:
                await self.hub.remove(list(gone))
            await self.hub.finish(folder)
        report.files, report.removed = len(kept), len(gone)
        report.chunks = await self.hub.chunk_count(folder)
        report.skipped = [*report.skipped, *found.other_kinds][:_MOST_REMARKS]
        report.warnings = report.warnings[:_MOST_REMARKS]
        show("Storing in Qdrant")
        await self._index(SyncRequest(collections=["hub"]))
        return report

    async def reembed(self, setup: Setup, show: Show) -> int:
        setup.check_guard()
        ids = await self._knowledge.not_embedded_by(setup.stamp)
        for start in range(0, len(ids), _BATCH):
            show(f"Embedded {start:,} of {len(ids):,}")
            entries = await self._knowledge.entries(ids[start : start + _BATCH])
            if entries:
                matrix = await embed(setup, [entry.text for entry in entries])
                await self._knowledge.set_vectors(
                    [entry.id for entry in entries], to_bytes(matrix), setup.stamp
                )
        show("Storing in Qdrant")
        await self._index(SyncRequest(collections=list(QDRANT_NAMES), rebuild=True))
        return len(ids)

    async def _store_files(
        self, setup: Setup, paths: list[str], known: dict[str, str], report: Ingested, show: Show
    ) -> set[str]:
        """Store the files that have changed, a batch at a time, and give all that were read."""
        readable: set[str] = set()
        remaining, done = iter(paths), 0

        def next_batch() -> list[HubFile]:
            nonlocal done
            batch: list[HubFile] = []
            for path in remaining:
                done += 1
                try:
                    changed = reading.read(path, known.get(path))
                except reading.Unreadable as error:
                    report.skipped.append(reading.remark(path, str(error)))
                    continue
                readable.add(path)
                if changed:
                    batch.append(changed[0])
                    if changed[1]:
                        report.warnings.append(reading.remark(path, changed[1]))
                if sum(max(1, len(file.chunks)) for file in batch) >= _BATCH:
                    break
            return batch

        def progress(embedded: int) -> None:
            report.embedded += embedded
            show(f"Read {done:,} of {len(paths):,} files, embedded {report.embedded:,} chunks")

        while files := await asyncio.to_thread(next_batch):
            progress(0)
            texts = [text for file in files for text in file.chunks]
            await self.hub.replace(files, await self._vectors(setup, texts, progress), setup.stamp)
            report.changed += len(files)
        return readable

    async def _vectors(
        self, setup: Setup, texts: Sequence[str], progress: Callable[[int], None]
    ) -> dict[str, bytes]:
        vectors = await self._knowledge.vectors_of(texts, setup.stamp)
        new = [text for text in dict.fromkeys(texts) if text not in vectors]
        for start in range(0, len(new), _BATCH):
            batch = new[start : start + _BATCH]
            matrix = await embed(setup, batch)
            vectors.update(zip(batch, to_bytes(matrix), strict=True))
            progress(len(batch))
        return vectors

    async def _index(self, request: SyncRequest) -> None:
        for failure in (await self._sync(request)).failures:
            advice = "What was embedded is kept in Postgres, so the next ingest is quick."
            raise CerebrumError(failure.reason, f"{failure.message} {advice}")
