"""The jobs role's view of CEREBRUM_KNOWLEDGE_DIR, which the background role follows."""

import time

from cerebrum import settings
from cerebrum.payloads.knowledge import KnowledgeInventory, RetrievalFailure
from cerebrum.store.knowledge import KnowledgeStatus

_FRESH_S = 3
_CATCH_UP_S = 30


class FollowedFolder:
    """Decides whether jobs wait for an ingest: only just after a start or a change of folder."""

    def __init__(self) -> None:
        self._folder: str | None = None
        self._since = 0.0

    def folder(self) -> str | None:
        path = settings.knowledge_dir(settings.environment())
        if (folder := str(path) if path else None) != self._folder:
            self._folder, self._since = folder, time.monotonic()
        return self._folder

    def stock(self, stored: KnowledgeStatus) -> KnowledgeInventory:
        """Return which collections have data, and whether the folder's ingest is behind."""
        stock = KnowledgeInventory(collections=stored.collections)
        if stored.followed is None:
            return stock
        known_s, checked_s_ago = time.monotonic() - self._since, stored.checked_s_ago
        is_stale = checked_s_ago is None or checked_s_ago > known_s + _FRESH_S
        stock.catching_up = is_stale and known_s < _CATCH_UP_S
        if stored.failure:
            # The job's own search will show whether Qdrant is reachable now.
            stock.failures = [stored.failure] * (stored.failure.reason != "client_unavailable")
        elif checked_s_ago is None:
            message = f"The background role has not finished reading {stored.followed}."
            stock.failures = [RetrievalFailure(collection="hub", reason="missing", message=message)]
        return stock
