"""Routing's index of decisions, on a Qdrant in strict mode."""

import base64
from datetime import UTC, datetime

import pytest

from cerebrum.brain.store.decision_index import DecisionIndex
from cerebrum.errors import CerebrumError
from cerebrum.knowledge.config import KnowledgeSetup
from cerebrum.knowledge.embedding import embed, to_bytes
from cerebrum.payloads.activities.routing import DecisionRecord
from tests.support.knowledge import Qdrant


async def test_a_search_by_tenant_creates_the_index_that_failed_before():
    with Qdrant() as server:
        setup = KnowledgeSetup.read({"EMBEDDING_PROVIDER": "hash", "QDRANT_URL": server.url})
        index = DecisionIndex(setup.qdrant)
        vector = base64.b64encode(to_bytes(await embed(setup, ["restart"]))[0]).decode()
        fields = {"text": "restart", "capability": "c", "vector": vector, "at": datetime.now(UTC)}
        records = {
            seq: DecisionRecord.model_construct(decision_id=tenant, tenant=tenant, **fields)
            for seq, tenant in enumerate("ab")
        }

        server.index_error = 503, "busy"
        with pytest.raises(CerebrumError, match="busy"):
            await index.add(setup.stamp, records)
        server.index_error = None
        found = await index.similar(setup, "restart", "b")
        await index.close()

    assert [decision.decision_id for decision in found] == ["b"]
