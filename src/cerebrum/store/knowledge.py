"""Hub chunks, rules and facts in Postgres."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel

from cerebrum.payloads.knowledge import Collection, Passage, RetrievalFailure
from cerebrum.store.database import Repository, Row

_NOTE_NAMES = {"rules": "rule", "facts": "fact"}


class KnowledgeStatus(BaseModel):
    """The collections that have data for a tenant, and the last scan of the followed folder."""

    collections: list[Collection]
    followed: str | None
    checked_s_ago: float | None
    failure: RetrievalFailure | None


@dataclass(frozen=True)
class Note:
    """A rule or a fact."""

    id: int
    tenant: str
    text: str
    added_at: datetime


@dataclass(frozen=True)
class KnowledgeEntry:
    id: int
    point: str
    collection: Collection
    tenant: str | None
    embedder: str | None
    """None until it has a vector."""
    standing: bool
    text: str


class KnowledgeStore(Repository):
    async def stored(self, tenant: str, followed: str | None) -> KnowledgeStatus:
        rows = await self._database.rows("SELECT knowledge_stock(%s, %s)", [tenant, followed])
        return KnowledgeStatus(**rows[0]["knowledge_stock"])

    async def add_note(self, collection: Collection, tenant: str, text: str) -> Note:
        """Store a rule or a fact. Adding the same text again returns the existing note."""
        rows = await self._database.rows(
            """INSERT INTO knowledge_entries (collection, tenant, text) VALUES (%s, %s, %s)
               ON CONFLICT (collection, tenant, md5(text)) WHERE path IS NULL
                   DO UPDATE SET tenant = excluded.tenant
               RETURNING id, tenant, text, added_at""",
            [collection, tenant, text],
        )
        return Note(**rows[0])

    async def notes(self, collection: Collection, tenant: str | None) -> list[Note]:
        rows = await self._database.rows(
            """SELECT id, tenant, text, added_at FROM knowledge_entries
               WHERE collection = %s AND tenant = coalesce(%s, tenant) ORDER BY id""",
            [collection, tenant],
        )
        return [Note(**row) for row in rows]

    async def remove_note(self, collection: Collection, note_id: int) -> bool:
        sql = "DELETE FROM knowledge_entries WHERE collection = %s AND id = %s RETURNING 1"
        return bool(await self._database.rows(sql, [collection, note_id]))

    async def remove_tenant(self, tenant: str) -> list[Collection]:
        """Delete a tenant's folders, files, rules and facts. Return the collections it had."""
        rows = await self._database.rows(
            """SELECT collection FROM knowledge_entries WHERE tenant = %(tenant)s
               UNION SELECT 'hub' FROM knowledge_folders WHERE tenant = %(tenant)s
               UNION SELECT 'hub' FROM knowledge_files WHERE tenant = %(tenant)s""",
            {"tenant": tenant},
        )
        if rows:  # Even an empty DELETE raises the revision, and so starts a sync with Qdrant.
            await self._database.rows(
                """WITH folders AS (DELETE FROM knowledge_folders WHERE tenant = %(tenant)s),
                        files AS (DELETE FROM knowledge_files WHERE tenant = %(tenant)s)
                   DELETE FROM knowledge_entries WHERE tenant = %(tenant)s AND path IS NULL""",
                {"tenant": tenant},
            )
        return [row["collection"] for row in rows]

    async def passages(self, ids: Sequence[int], tenant: str) -> dict[int, Passage]:
        """Return those of these entries that are shared or the tenant's own."""
        rows = await self._database.rows(
            """SELECT id, collection, path, text FROM knowledge_entries
               WHERE id = ANY(%s) AND scope IN ('', %s)""",
            [list(ids), tenant],
        )
        return {row["id"]: _passage(row) for row in rows}

    async def guidance(self, tenant: str, scenario_id: str) -> dict[int, Passage]:
        """Return a tenant's rules, then its own and the shared standing guidance for a scenario."""
        rows = await self._database.rows(
            """SELECT id, collection, path, text, NULL AS roles FROM knowledge_entries
               WHERE collection = 'rules' AND tenant = %s
               UNION ALL
               SELECT id, collection, path, text, audience->'roles'
               FROM knowledge_files JOIN knowledge_entries USING (scope, path)
               WHERE scope IN ('', %s) AND audience IS NOT NULL AND (
                   json_array_length(audience->'scenarios') = 0
                   OR (audience->'scenarios')::jsonb ? %s)
               ORDER BY path NULLS FIRST, id""",
            [tenant, tenant, scenario_id],
        )
        return {row["id"]: _passage(row, standing=True) for row in rows}

    async def revision(self) -> int:
        rows = await self._database.rows("SELECT revision FROM knowledge_revision")
        return int(rows[0]["revision"])

    async def points(self) -> dict[str, int]:
        """Return every entry's id, by its Qdrant point id."""
        rows = await self._database.rows("SELECT point::text, id FROM knowledge_entries")
        return {row["point"]: row["id"] for row in rows}

    async def entries(self, ids: Sequence[int]) -> list[KnowledgeEntry]:
        rows = await self._database.rows(
            """SELECT id, point::text, collection, e.tenant, embedder, text,
                      audience IS NOT NULL AS standing
               FROM knowledge_entries e LEFT JOIN knowledge_files USING (scope, path)
               WHERE id = ANY(%s)""",
            [list(ids)],
        )
        return [KnowledgeEntry(**row) for row in rows]

    async def vectors(self, ids: Sequence[int]) -> dict[str, bytes]:
        """Return these entries' vectors, by Qdrant point id."""
        sql = "SELECT point::text, vector FROM knowledge_entries WHERE id = ANY(%s)"
        return {row["point"]: row["vector"] for row in await self._database.rows(sql, [list(ids)])}

    async def vectors_of(self, texts: Sequence[str], embedder: str) -> dict[str, bytes]:
        """Return the vectors already stored for any of these texts."""
        rows = await self._database.rows(
            """SELECT text, vector FROM unnest(%s::text[]) wanted (text), LATERAL (
                   SELECT vector FROM knowledge_entries e
                   WHERE e.text = wanted.text AND embedder = %s LIMIT 1) found""",
            [list(texts), embedder],
        )
        return {row["text"]: row["vector"] for row in rows}

    async def set_vectors(
        self, ids: Sequence[int], vectors: Sequence[bytes], embedder: str
    ) -> None:
        await self._database.rows(
            """UPDATE knowledge_entries e
               SET vector = new.vector, embedder = %s, point = gen_random_uuid()
               FROM unnest(%s::bigint[], %b::bytea[]) new (id, vector) WHERE e.id = new.id""",
            [embedder, list(ids), list(vectors)],
        )

    async def embedders(self) -> set[str]:
        sql = "SELECT DISTINCT embedder FROM knowledge_entries WHERE embedder IS NOT NULL"
        return {row["embedder"] for row in await self._database.rows(sql)}

    async def not_embedded_by(self, embedder: str) -> list[int]:
        sql = "SELECT id FROM knowledge_entries WHERE embedder IS DISTINCT FROM %s"
        return [row["id"] for row in await self._database.rows(sql, [embedder])]


def _passage(row: Row, *, standing: bool = False) -> Passage:
    return Passage(
        collection=row["collection"],
        source=row["path"] or f"{_NOTE_NAMES[row['collection']]}:{row['id']}",
        text=row["text"],
        standing=standing,
        roles=row.get("roles") or [],
    )
