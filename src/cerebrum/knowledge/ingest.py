"""Bringing Postgres in line with a folder, and embedding what is new."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path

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
_EMBED_BATCH = 16  # An edit waits for one batch of a long ingest.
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
        self._spare: dict[tuple[str, str], bytes] = {}
        """Vectors that are in no row just now, by embedder and text."""

    async def ingest(
        self,
        setup: Setup,
        folder: str,
        show: Show,
        *,
        by_command: bool,
        untouched: Collection[str] = (),
        pause: Callable[[], Awaitable[None]] | None = None,
    ) -> Ingested:
        """Files known to be `untouched` are not even read.

        `pause` is awaited between batches of embedding. If it raises, no vector is lost.
        """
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
            # Small files first, so that an edit does not wait behind a book.
            todo = sorted(found.files.keys() - kept, key=lambda path: (_size(path), path))
            deleted = list(known.keys() - found.files.keys())

            async def before_embedding() -> None:
                # Not sooner, so that a rename, which embeds nothing, leaves no gap.
                if deleted:
                    self._spare |= await self.hub.remove(deleted)
                    deleted.clear()
                if pause:
                    await pause()

            if todo and not known:
                # So that no job finds chunks with no collection. A failure shows at the end.
                await self._sync(SyncRequest(collections=["hub"]))
            kept |= await self._store_files(setup, todo, known, report, show, before_embedding)
            if gone := known.keys() - kept:
                await self.hub.remove(list(gone))
            self._spare.clear()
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
        self,
        setup: Setup,
        paths: list[str],
        known: dict[str, str],
        report: Ingested,
        show: Show,
        before_embedding: Callable[[], Awaitable[None]],
    ) -> set[str]:
        """Store the files that have changed, a batch at a time, and give all that were read."""
        reader = _Reader(paths, known, report)

        async def embed_more(texts: list[str]) -> None:
            read = f"Read {reader.done:,} of {len(paths):,} files"
            show(f"{read}, embedded {report.embedded:,} chunks")
            await before_embedding()
            vectors = to_bytes(await embed(setup, texts))
            self._spare.update(zip(((setup.stamp, text) for text in texts), vectors, strict=True))
            report.embedded += len(texts)

        while batch := await asyncio.to_thread(reader.next_batch):
            is_long = len(batch) > 1 and len(batch[-1].chunks) > _EMBED_BATCH
            for files in (batch[:-1], batch[-1:]) if is_long else (batch,):
                texts = list(dict.fromkeys(text for file in files for text in file.chunks))
                vectors = await self._knowledge.vectors_of(texts, setup.stamp)
                while missing := self._take_spare(setup, texts, vectors):
                    await embed_more(missing)
                await self.hub.replace(files, vectors, setup.stamp)
                for text in vectors:
                    self._spare.pop((setup.stamp, text), None)
                report.changed += len(files)
        return reader.readable

    def _take_spare(self, setup: Setup, texts: list[str], vectors: dict[str, bytes]) -> list[str]:
        """Move texts that have a vector out of `texts`, and give the next batch that has none."""
        missing: list[str] = []
        while texts and len(missing) < _EMBED_BATCH:
            text = texts.pop()
            if spare := self._spare.get((setup.stamp, text)):
                vectors[text] = spare
            elif text not in vectors:
                missing.append(text)
        texts += missing
        return missing

    async def _index(self, request: SyncRequest) -> None:
        for failure in (await self._sync(request)).failures:
            advice = "What was embedded is kept in Postgres, so the next ingest is quick."
            raise CerebrumError(failure.reason, f"{failure.message} {advice}")


class _Reader:
    """Gives the files that have changed, and notes in the report what is wrong with any."""

    def __init__(self, paths: list[str], known: dict[str, str], report: Ingested) -> None:
        self._remaining, self._known, self._report = iter(paths), known, report
        self.done = 0
        self.readable: set[str] = set()

    def next_batch(self) -> list[HubFile]:
        batch: list[HubFile] = []
        for path in self._remaining:
            self.done += 1
            if file := self._read(path):
                batch.append(file)
            if sum(max(1, len(each.chunks)) for each in batch) >= _BATCH:
                break
        return batch

    def _read(self, path: str) -> HubFile | None:
        try:
            file, warning = reading.read(path, self._known.get(path)) or (None, None)
        except reading.Unreadable as error:
            self._report.skipped.append(reading.remark(path, str(error)))
            return None
        self.readable.add(path)
        if warning:
            self._report.warnings.append(reading.remark(path, warning))
        return file


def _size(path: str) -> int:
    try:
        return Path(path).stat().st_size
    except OSError:
        return 0  # Reading it will say why.
