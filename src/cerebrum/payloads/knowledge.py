"""Knowledge collections, retrieved passages and retrieval failures."""

from typing import Literal

from cerebrum.payloads.base import Payload

Collection = Literal["hub", "rules", "facts"]
RetrievalReason = Literal["missing", "embed_failed", "client_unavailable", "error"]

QDRANT_NAMES: dict[Collection, str] = {
    "hub": "cerebrum_knowledge_hub",
    "rules": "cerebrum_user_rules",
    "facts": "cerebrum_facts",
}


class RetrievalFailure(Payload):
    collection: Collection
    reason: RetrievalReason
    message: str

    @property
    def label(self) -> str:
        return f"{QDRANT_NAMES[self.collection]}:{self.reason}"


class Audience(Payload):
    """The scenarios and roles that a guidance file applies to. An empty list means all."""

    scenarios: list[str] = []
    roles: list[str] = []


class Passage(Payload):
    collection: Collection
    source: str
    text: str
    standing: bool = False
    roles: list[str] = []


class KnowledgeInventory(Payload):
    """Which collections have data when a job opens. If none has, retrieval is skipped."""

    collections: list[Collection] = []
    failures: list[RetrievalFailure] = []
    catching_up: bool = False
    """Whether this worker has yet to ingest CEREBRUM_KNOWLEDGE_DIR."""
