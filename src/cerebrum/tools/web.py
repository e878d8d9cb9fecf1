"""`web_search`: SearXNG, or else Tavily."""

from __future__ import annotations

from typing import Any

from cerebrum.payloads.work_steps import Outage
from cerebrum.settings import Environment
from cerebrum.tools import outside
from cerebrum.tools.api import Setting, ToolError
from cerebrum.tools.hits import (
    MAX_HITS,
    REQUEST_S,
    Down,
    Hit,
    endpoint,
    report,
    results_of,
    text_of,
)
from cerebrum.values import preview

_TAVILY = "https://api.tavily.com"


async def search(query: str, setting: Setting) -> list[dict[str, str]]:
    known = (("SearXNG", "SEARXNG_URL", _searxng), ("Tavily", "TAVILY_API_KEY", _tavily))
    engines = {name: ask for name, variable, ask in known if setting.env.get(variable, "").strip()}
    if not engines:
        message = "Web search is not configured: set SEARXNG_URL or TAVILY_API_KEY."
        raise ToolError("source_not_configured", message)
    timeout_s = min(REQUEST_S, 0.9 * setting.timeout_s / len(engines))
    outages: dict[str, Down | outside.NoAnswer] = {}
    for name, ask in engines.items():
        try:
            return report(await ask(query, setting.env, timeout_s), outages)
        except (Down, outside.NoAnswer) as error:
            outages[name] = error
    return report([], outages)


async def _searxng(query: str, env: Environment, timeout_s: float) -> list[Hit]:
    url = endpoint(env["SEARXNG_URL"], "/search")
    # To SearXNG, a word that starts with ! or : picks an engine, a language or a redirect.
    words = " ".join(word.lstrip("!:") for word in query.split())
    params = {"q": words, "format": "json"}
    reply = await outside.request("GET", url, timeout_s, params=params, follow_redirects=True)
    if reply.status == 403:
        raise Down("it answered HTTP 403; add json to search.formats in its settings.yml")
    hits = _hits(results_of(reply))
    if not hits and (silent := reply.fields().get("unresponsive_engines")):
        raise Down(f"its engines did not answer: {preview(silent, 300)}", Outage(service=""))
    return hits


async def _tavily(query: str, env: Environment, timeout_s: float) -> list[Hit]:
    url = endpoint(env.get("TAVILY_URL") or _TAVILY, "/search")
    headers = outside.bearer(env["TAVILY_API_KEY"])
    body = {"query": query, "max_results": MAX_HITS}
    reply = await outside.request("POST", url, timeout_s, headers=headers, json=body)
    return _hits(results_of(reply))


def _hits(results: list[dict[str, Any]]) -> list[Hit]:
    hits: dict[str, Hit] = {}
    for result in results:
        if url := text_of(result, "url"):
            hits.setdefault(url, Hit(url, text_of(result, "title"), text_of(result, "content")))
    if results and not hits:
        raise Down("its results have no URLs")
    return list(hits.values())[:MAX_HITS]
