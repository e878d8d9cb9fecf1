import pytest

from cerebrum.plugins.loader import Plugins
from cerebrum.store.database import Database
from cerebrum.tools.base import ToolContext, ToolError
from cerebrum.tools.toolbox import Toolbox


async def test_kb_search_finds_the_hub_and_only_the_callers_facts(team):
    env = team.engine.stack.env
    tool = await Toolbox().find("kb_search", Plugins(), env)
    async with Database(env["DATABASE_URL"], retry_forever=False) as database:

        async def search(query, tenant):
            setting = ToolContext(tenant, env, 60, database, team.client._temporal)
            return await tool.run({"query": query}, setting)

        with pytest.raises(ToolError) as caught:
            await search("refund window", "acme")
        assert caught.value.code == "source_not_configured"
        await team.ingest({"refunds.md": "The refund window is thirty days."})
        await team.add("facts", "The refund window for wholesale is ninety days.", "acme")
        assert len(await search("refund window", "acme")) == 2
        (hit,) = await search("refund window", "other")
        assert (hit["source"], hit["title"]) == (str(team.folder / "refunds.md"), "refunds.md")
        assert "thirty days" in hit["text"]
        assert await search("volcano", "acme") == []
