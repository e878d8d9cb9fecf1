"""What is known, what was found, and what went wrong in looking."""

from __future__ import annotations

from typing import Literal

from cerebrum.payloads.base import Payload

Collection = Literal["hub", "rules", "facts"]
Reason = Literal["missing", "embed_failed", "client_unavailable", "error"]

QDRANT_NAMES: dict[Collection, str] = {
    "hub": "cerebrum_knowledge_hub",
    "rules": "cerebrum_user_rules",
    "facts": "cerebrum_facts",
}


class Failure(Payload):
    collection: Collection
    reason: Reason
    message: str

    @property
    def label(self) -> str:
        return f"{QDRANT_NAMES[self.collection]}:{self.reason}"


class Audience(Payload):
    """Whom a file of standing guidance is for. An empty list means everyone."""

    scenarios: list[str] = []
    roles: list[str] = []


class Passage(Payload):
    collection: Collection
    source: str
    text: str
    standing: bool = False
    roles: list[str] = []


class Stock(Payload):
    """What a job finds stored as it opens, so that with nothing there it need not look."""

    collections: list[Collection] = []
    failures: list[Failure] = []
    catching_up: bool = False
    """CEREBRUM_KNOWLEDGE_DIR is new to this worker, and has yet to be read."""
