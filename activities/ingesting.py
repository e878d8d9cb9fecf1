"""The activities of the background role."""

from collections.abc import Callable
from typing import Any

from cerebrum.activities import heartbeats
from cerebrum.activities.manners import define
from cerebrum.knowledge.ingest import Ingester
from cerebrum.knowledge.setup import Setup
from cerebrum.payloads import knowledge_steps as steps
from cerebrum.payloads.steps import Nothing


def activities(ingester: Ingester, current: Callable[[], Setup]) -> list[Callable[..., Any]]:
    async def ingest(request: steps.IngestRequest) -> steps.Ingested:
        return await ingester.ingest(
            current(), request.folder, heartbeats.reporter(), by_command=True
        )

    async def reembed(_: Nothing) -> steps.Reembedded:
        return steps.Reembedded(embedded=await ingester.reembed(current(), heartbeats.reporter()))

    return [define(steps.INGEST, ingest), define(steps.REEMBED, reembed)]
