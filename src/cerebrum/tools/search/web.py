"""The `web_search` tool: SearXNG, with Tavily as the fallback."""

from typing import Any

from cerebrum.errors import ErrorCode
from cerebrum.payloads.activities.effects import Outage
from cerebrum.settings import Environment
from cerebrum.tools.base import ToolContext, ToolError
from cerebrum.tools.http_requests import ServiceDown, bearer, endpoint, request
from cerebrum.tools.search.hits import MAX_HITS, REQUEST_S, SourceHit, text_of, to_result
from cerebrum.util.values import preview

_TAVILY = "https://api.tavily.com"


async def search(query: str, context: ToolContext) -> list[dict[str, str]]:
    known = (("SearXNG", "SEARXNG_URL", _searxng), ("Tavily", "TAVILY_API_KEY", _tavily))
    engines = {
        name: engine for name, variable, engine in known if context.env.get(variable, "").strip()
    }
    if not engines:
        message = "Web search is not configured: set SEARXNG_URL or TAVILY_API_KEY."
        raise ToolError(ErrorCode.SOURCE_NOT_CONFIGURED, message)
    timeout_s = min(REQUEST_S, 0.9 * context.timeout_s / len(engines))
    outages: dict[str, ServiceDown] = {}
    for name, engine in engines.items():
        try:
            return to_result(await engine(query, context.env, timeout_s), outages)
        except ServiceDown as error:
            outages[name] = error
    return to_result([], outages)


async def _searxng(query: str, env: Environment, timeout_s: float) -> list[SourceHit]:
    url = endpoint(env["SEARXNG_URL"], "/search")
    # To SearXNG, a word that starts with ! or : picks an engine, a language or a redirect.
    words = " ".join(word.lstrip("!:") for word in query.split())
    params = {"q": words, "format": "json"}
    reply = await request("GET", url, timeout_s, params=params, follow_redirects=True)
    if reply.status == 403:
        raise ServiceDown("it answered HTTP 403; add json to search.formats in its settings.yml")
    hits = _parse_hits(reply.results())
    if not hits and (failed := reply.fields().get("unresponsive_engines")):
        raise ServiceDown(f"its engines did not answer: {preview(failed, 300)}", Outage(service=""))
    return hits


async def _tavily(query: str, env: Environment, timeout_s: float) -> list[SourceHit]:
    url = endpoint(env.get("TAVILY_URL") or _TAVILY, "/search")
    headers = bearer(env["TAVILY_API_KEY"])
    body = {"query": query, "max_results": MAX_HITS}
    reply = await request("POST", url, timeout_s, headers=headers, json=body)
    return _parse_hits(reply.results())


def _parse_hits(results: list[dict[str, Any]]) -> list[SourceHit]:
    hits: dict[str, SourceHit] = {}
    for result in results:
        if url := text_of(result, "url"):
            hit = SourceHit(url, text_of(result, "title"), text_of(result, "content"))
            hits.setdefault(url, hit)
    if results and not hits:
        raise ServiceDown("its results have no URLs")
    return list(hits.values())[:MAX_HITS]
