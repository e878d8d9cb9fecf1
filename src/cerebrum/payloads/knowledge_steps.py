"""The activities that retrieve, ingest and index knowledge."""

from cerebrum.payloads.base import Payload
from cerebrum.payloads.knowledge import Collection, Failure, Stock
from cerebrum.payloads.steps import Nothing, Step, StepRequest
from cerebrum.payloads.value import Value

KNOWLEDGE_QUEUE = "cerebrum-knowledge"
BACKGROUND_QUEUE = "cerebrum-background"

_QUERY_CHARS = 2_000


def as_query(text: str) -> str:
    """Shorten a long text to its two ends, where the request usually is."""
    half = _QUERY_CHARS // 2
    return text if len(text) <= _QUERY_CHARS + 1 else f"{text[:half]}\n{text[-half:]}"


class SearchRequest(Payload):
    queries: list[Value]
    tenant: str
    collections: list[Collection]
    limit: int
    relevant: bool = False
    """Return only relevant hits, and no standing guidance: a job gets that anyway."""


class Found(Payload):
    hits: list[list[tuple[int, float]]] = []
    """For each query, the best entries' ids in Postgres and their scores."""
    failures: list[Failure] = []


class GatherRequest(StepRequest):
    collections: list[Collection]
    hits: list[int]
    failures: list[Failure]


class Gathered(Payload):
    passages: Value | None = None
    sources: list[str] = []


class SyncRequest(Payload):
    collections: list[Collection]
    rebuild: bool = False
    """Replace a collection whose vectors have another dimension."""


class Synced(Payload):
    failures: list[Failure] = []


class IngestRequest(Payload):
    folder: str


class Remark(Payload):
    path: str
    reason: str


class Ingested(Payload):
    files: int = 0
    changed: int = 0
    removed: int = 0
    chunks: int = 0
    embedded: int = 0
    skipped: list[Remark] = []
    warnings: list[Remark] = []


class Reembedded(Payload):
    embedded: int


AWAIT_HUB = Step("await_hub", StepRequest, Stock)
GATHER = Step("gather_context", GatherRequest, Gathered)
SEARCH = Step("knowledge.search", SearchRequest, Found)
SYNC = Step("knowledge.sync", SyncRequest, Synced)
INGEST = Step("knowledge.ingest", IngestRequest, Ingested)
REEMBED = Step("knowledge.reembed", Nothing, Reembedded)

QUEUES = {
    **dict.fromkeys((SEARCH.name, SYNC.name), KNOWLEDGE_QUEUE),
    **dict.fromkeys((INGEST.name, REEMBED.name), BACKGROUND_QUEUE),
}
"""The task queue of each activity that does not run in the jobs role."""
