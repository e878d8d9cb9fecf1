"""The search tools: `web_search`, `kb_search` and `academic_search`."""

from collections.abc import Awaitable, Callable
from pathlib import PurePath
from typing import Any

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.knowledge.client import KnowledgeClient
from cerebrum.payloads.activities.effects import Outage
from cerebrum.tools.base import Tool, ToolContext, ToolError, tool_spec
from cerebrum.tools.http_requests import ServiceDown
from cerebrum.tools.search import web
from cerebrum.tools.search.academic import AcademicSearch
from cerebrum.tools.search.hits import MAX_HITS, SourceHit, to_result
from cerebrum.util.text import storable

_MAX_QUERY_CHARS = 400  # Tavily's limit
_QUERY = {"type": "string", "description": "A few specific keywords."}

_Search = Callable[[str, ToolContext], Awaitable[list[dict[str, str]]]]


def search_tools() -> list[Tool]:
    return [
        _tool("web_search", "the web", web.search),
        _tool("kb_search", "the team's own documents and facts", _search_knowledge, max_chars=None),
        _tool("academic_search", "papers on OpenAlex and arXiv", AcademicSearch().search),
    ]


def _tool(name: str, scope: str, search: _Search, max_chars: int | None = _MAX_QUERY_CHARS) -> Tool:
    async def run(arguments: dict[str, Any], context: ToolContext) -> list[dict[str, str]]:
        query = " ".join(storable(arguments["query"]).split())[:max_chars]
        if not query:
            raise ToolError(ErrorCode.INVALID_ARGUMENTS, "The query is empty. Give a few keywords.")
        return await search(query, context)

    description = f"Search {scope}. Gives a list of source, title and text. Cite `source` exactly."
    spec = tool_spec(name, description, {"query": _QUERY})
    return Tool(spec, run, "looks_outside", retrieves=True)


async def _search_knowledge(query: str, context: ToolContext) -> list[dict[str, str]]:
    client = KnowledgeClient(context.database, context.temporal)
    if not (await client.knowledge.stored(context.tenant, None)).collections:
        message = "The knowledge base is not configured: it is empty. See `cerebrum knowledge`."
        raise ToolError(ErrorCode.SOURCE_NOT_CONFIGURED, message)
    try:
        answers = client.search([query], context.tenant, MAX_HITS, relevant=True)
        (answer,) = [each async for each in answers]
    except CerebrumError as error:
        return to_result([], {"The knowledge base": _unavailable(error.code, error.message)})
    hits = [SourceHit(hit.source, PurePath(hit.source).name, hit.text) for hit in answer.hits]
    outages = {
        f"The knowledge base ({f.collection})": _unavailable(f.reason, f.message)
        for f in answer.failures
    }
    return to_result(hits, outages)


def _unavailable(reason: str, message: str) -> ServiceDown:
    outage = Outage(service="") if reason == "client_unavailable" else None
    return ServiceDown(message.rstrip("."), outage)
