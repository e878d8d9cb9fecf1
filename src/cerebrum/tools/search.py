"""The three search tools."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from pathlib import PurePath
from typing import Any

from cerebrum.errors import CerebrumError
from cerebrum.knowledge.desk import Desk
from cerebrum.models.calls import ToolSpec
from cerebrum.payloads.work_steps import Outage
from cerebrum.text import storable
from cerebrum.tools import web
from cerebrum.tools.academic import Academic
from cerebrum.tools.api import Setting, Tool, ToolError
from cerebrum.tools.hits import MAX_HITS, Down, Hit, report

_MAX_QUERY_CHARS = 400  # Tavily refuses more
_PARAMETERS = {
    "type": "object",
    "properties": {"query": {"type": "string", "description": "A few specific keywords."}},
    "required": ["query"],
    "additionalProperties": False,
}

_Search = Callable[[str, Setting], Awaitable[list[dict[str, str]]]]


def search_tools() -> list[Tool]:
    return [
        _tool("web_search", "the web", web.search, _MAX_QUERY_CHARS),
        _tool("kb_search", "the team's own documents and facts", _knowledge, None),
        _tool(
            "academic_search", "papers on OpenAlex and arXiv", Academic().search, _MAX_QUERY_CHARS
        ),
    ]


def _tool(name: str, what: str, search: _Search, most_chars: int | None) -> Tool:
    async def run(arguments: dict[str, Any], setting: Setting) -> list[dict[str, str]]:
        query = " ".join(storable(arguments["query"]).split())[:most_chars]
        if not query:
            raise ToolError("invalid_arguments", "The query is empty. Give a few keywords.")
        return await search(query, setting)

    description = f"Search {what}. Gives a list of source, title and text. Cite `source` exactly."
    spec = ToolSpec(name=name, description=description, parameters=_PARAMETERS)
    return Tool(spec, run, "looks_outside", retrieves=True)


async def _knowledge(query: str, setting: Setting) -> list[dict[str, str]]:
    desk = Desk(setting.database, setting.temporal)
    if not (await desk.knowledge.stored(setting.tenant, None)).collections:
        message = "The knowledge base is not configured: it is empty. See `cerebrum knowledge`."
        raise ToolError("source_not_configured", message)
    try:
        (answer,) = [a async for a in desk.search([query], setting.tenant, MAX_HITS, relevant=True)]
    except CerebrumError as error:
        return report([], {"The knowledge base": _down(error.code, error.message)})
    return report(
        [Hit(hit.source, PurePath(hit.source).name, hit.text) for hit in answer.hits],
        {
            f"The knowledge base ({f.collection})": _down(f.reason, f.message)
            for f in answer.failures
        },
    )


def _down(reason: str, message: str) -> Down:
    return Down(message.rstrip("."), Outage(service="") if reason == "client_unavailable" else None)
