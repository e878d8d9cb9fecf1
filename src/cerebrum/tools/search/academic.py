"""The `academic_search` tool, which queries OpenAlex and arXiv concurrently."""

import asyncio
import re
import time
from collections.abc import Awaitable
from itertools import zip_longest
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from cerebrum.errors import ErrorCode
from cerebrum.payloads.activities.effects import Outage
from cerebrum.settings import Environment
from cerebrum.tools.base import ToolContext, ToolError
from cerebrum.tools.http_requests import HttpReply, ServiceDown, endpoint, request
from cerebrum.tools.search.hits import REQUEST_S, SourceHit, text_of, to_result
from cerebrum.util import secrets

ARXIV_PAUSE_S = 3.0

_OPENALEX = "https://api.openalex.org"
_ARXIV = "https://export.arxiv.org"
_ATOM = "{http://www.w3.org/2005/Atom}"
_HITS_PER_SERVICE = 5
_TIMEOUT_S = 90
_MAX_AND_TERMS = 4
_STOP_WORD = re.compile(
    "a|an|and|andnot|are|do|does|for|how|in|is|not|of|on|or|the|to|what|which|why|with"
)


class AcademicSearch:
    def __init__(self) -> None:
        self._arxiv_lock = asyncio.Lock()
        self._arxiv_free_at = 0.0

    async def search(self, query: str, context: ToolContext) -> list[dict[str, str]]:
        # Both services read punctuation, and AND or NOT in capitals, as operators.
        words = re.findall(r"\w+(?:[-.]\w+)*", query.lower())
        if not words:
            raise ToolError(
                ErrorCode.INVALID_ARGUMENTS, "The query has no words. Give a few keywords."
            )
        outages: dict[str, ServiceDown] = {}

        async def attempt(name: str, search: Awaitable[list[SourceHit]]) -> list[SourceHit]:
            try:
                return await asyncio.wait_for(search, min(_TIMEOUT_S, 0.9 * context.timeout_s))
            except ServiceDown as error:
                outages[name] = error
            except TimeoutError:
                outages[name] = ServiceDown("it did not answer in time", Outage(service=name))
            return []

        by_service = await asyncio.gather(
            attempt("OpenAlex", _openalex(words, context.env)),
            attempt("arXiv", self._arxiv(words, context.env)),
        )
        interleaved = [hit for pair in zip_longest(*by_service) for hit in pair if hit]
        return to_result(interleaved, dict(sorted(outages.items())))

    async def _arxiv(self, words: list[str], env: Environment) -> list[SourceHit]:
        terms = [word for word in words if not _STOP_WORD.fullmatch(word)] or words
        # No paper contains every word of a long question.
        operator = " AND " if len(terms) <= _MAX_AND_TERMS else " OR "
        params = {
            "search_query": operator.join(f"all:{term}" for term in terms),
            "max_results": _HITS_PER_SERVICE,
            "sortBy": "relevance",
        }
        url = endpoint(env.get("ARXIV_URL") or _ARXIV, "/api/query")
        async with self._arxiv_lock:
            await asyncio.sleep(self._arxiv_free_at - time.monotonic())
            try:
                reply = await request("GET", url, REQUEST_S, params=params, follow_redirects=True)
            finally:
                self._arxiv_free_at = time.monotonic() + ARXIV_PAUSE_S
        return _parse_arxiv_feed(reply)


async def _openalex(words: list[str], env: Environment) -> list[SourceHit]:
    params = {
        "search": " ".join(words),
        "per_page": _HITS_PER_SERVICE,
        "select": "id,doi,title,display_name,abstract_inverted_index",
    }
    if key := env.get("OPENALEX_API_KEY", "").strip():
        secrets.register(key)
        params["api_key"] = key
    url = endpoint(env.get("OPENALEX_URL") or _OPENALEX, "/works")
    reply = await request("GET", url, REQUEST_S, params=params, follow_redirects=True)
    if reply.status == 429:
        advice = "today's allowance is spent; OPENALEX_API_KEY raises it"
        raise ServiceDown(f"it answered HTTP 429: {advice}")
    return [
        SourceHit(
            text_of(work, "doi", "id"),
            text_of(work, "title", "display_name"),
            _abstract(work.get("abstract_inverted_index")),
        )
        for work in reply.results()[:_HITS_PER_SERVICE]
    ]


def _abstract(index: Any) -> str:
    """Rebuild an abstract from OpenAlex's index of each word's positions."""
    try:
        return " ".join(word for _, word in sorted((at, w) for w in index for at in index[w]))
    except (TypeError, IndexError):
        return ""


def _parse_arxiv_feed(reply: HttpReply) -> list[SourceHit]:
    try:
        feed = ElementTree.fromstring(reply.body)
    except (ParseError, ValueError, LookupError):
        feed = None
    if not reply.ok or feed is None or feed.tag != f"{_ATOM}feed":
        raise ServiceDown(f"it answered {reply.summary}", reply.outage)
    hits = [
        SourceHit(_field(entry, "id"), _field(entry, "title"), _field(entry, "summary"))
        for entry in feed.findall(f"{_ATOM}entry")[:_HITS_PER_SERVICE]
    ]
    if hits and "/api/errors" in hits[0].source:
        raise ServiceDown(f"it refused the query: {hits[0].text[:300]}")
    if not hits and (feed.findtext("{*}totalResults") or "0").strip() != "0":
        raise ServiceDown("it counted matches but sent none")
    return hits


def _field(entry: Element, name: str) -> str:
    return " ".join(entry.findtext(_ATOM + name, "").split())
