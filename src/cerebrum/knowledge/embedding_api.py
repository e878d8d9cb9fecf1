"""The HTTP client for OpenAI's and Ollama's embedding APIs."""

import asyncio
from collections.abc import Sequence
from typing import Any

import httpx2

from cerebrum.catalog.entries import Provider
from cerebrum.knowledge.config import KnowledgeSetup
from cerebrum.llm.endpoints import Endpoint, endpoint_for
from cerebrum.util.http_clients import client_for
from cerebrum.util.text import clip

_BATCH = 64
_BACKOFF_S = (0.5, 2, 5)
_RETRY_STATUSES = (408, 429, 500, 502, 503, 504)
_TIMEOUT_S = 15
_LONG_TIMEOUT_S = 300


async def fetch(setup: KnowledgeSetup, texts: Sequence[str], *, retry: bool) -> list[list[float]]:
    entry = setup.embedder
    is_ollama = entry.api == "ollama"
    provider = Provider(
        api="openai_chat", base_url=entry.base_url, api_key_env=entry.api_key_env, local=is_ollama
    )
    endpoint = endpoint_for(provider, setup.env)
    url = f"{endpoint.root}/api/embed" if is_ollama else endpoint.url_of("/embeddings")
    body: dict[str, Any] = {"model": entry.model}
    if setup.width != entry.dimensions:
        body["dimensions"] = setup.width
    vectors: list[list[float]] = []
    timeout = httpx2.Timeout(_LONG_TIMEOUT_S if retry else _TIMEOUT_S, connect=5)
    headers = endpoint.authorization
    async with await asyncio.to_thread(client_for, endpoint.url, timeout, headers=headers) as http:
        for start in range(0, len(texts), _BATCH):
            batch = [text.strip() or "." for text in texts[start : start + _BATCH]]
            response = await _post(http, url, body | {"input": batch}, _BACKOFF_S if retry else ())
            vectors += _parse(response, endpoint, is_ollama)
    return vectors


async def _post(
    http: httpx2.AsyncClient, url: str, body: dict[str, Any], delays_s: Sequence[float]
) -> httpx2.Response:
    response = await http.post(url, json=body)
    for delay_s in delays_s:
        if response.status_code not in _RETRY_STATUSES:
            break
        await asyncio.sleep(delay_s)
        response = await http.post(url, json=body)
    return response


def _parse(response: httpx2.Response, endpoint: Endpoint, is_ollama: bool) -> list[list[float]]:
    try:
        data = response.raise_for_status().json()
        if is_ollama:
            return list(data["embeddings"])
        return [item["embedding"] for item in sorted(data["data"], key=lambda i: i.get("index", 0))]
    except (httpx2.HTTPStatusError, ValueError, LookupError, TypeError, AttributeError):
        detail = f"HTTP {response.status_code}: {clip(response.text, 300)}"
        raise ValueError(f"{endpoint.host} answered {detail}") from None
