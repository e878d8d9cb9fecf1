"""Embeddings from OpenAI's API or from Ollama."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import Any

import httpx2

from cerebrum.http_clients import client_for
from cerebrum.knowledge.setup import Setup
from cerebrum.models.endpoints import Endpoint, endpoint_for
from cerebrum.models.entries import Provider
from cerebrum.text import clip

_BATCH = 64
_PAUSES_S = (0.5, 2, 5)
_PASSING = (408, 429, 500, 502, 503, 504)
_TIMEOUT_S = 15
_PATIENT_TIMEOUT_S = 300


async def fetch(setup: Setup, texts: Sequence[str], *, patient: bool) -> list[list[float]]:
    entry = setup.embedder
    is_ollama = entry.api == "ollama"
    provider = Provider(
        api="openai_chat", base_url=entry.base_url, api_key_env=entry.api_key_env, local=is_ollama
    )
    endpoint = endpoint_for(provider, setup.env)
    url = f"{endpoint.root}/api/embed" if is_ollama else f"{endpoint.url}/embeddings"
    body: dict[str, Any] = {"model": entry.model}
    if setup.width != entry.dimensions:
        body["dimensions"] = setup.width
    vectors: list[list[float]] = []
    async with await asyncio.to_thread(_client, endpoint, patient) as http:
        for start in range(0, len(texts), _BATCH):
            batch = [text.strip() or "." for text in texts[start : start + _BATCH]]
            response = await _post(http, url, body | {"input": batch}, _PAUSES_S if patient else ())
            vectors += _vectors(response, endpoint, is_ollama)
    return vectors


def _client(endpoint: Endpoint, patient: bool) -> httpx2.AsyncClient:
    timeout = httpx2.Timeout(_PATIENT_TIMEOUT_S if patient else _TIMEOUT_S, connect=5)
    return client_for(endpoint.url, timeout, headers=endpoint.authorization)


async def _post(
    http: httpx2.AsyncClient, url: str, body: dict[str, Any], pauses_s: Sequence[float]
) -> httpx2.Response:
    response = await http.post(url, json=body)
    for pause_s in pauses_s:
        if response.status_code not in _PASSING:
            break
        await asyncio.sleep(pause_s)
        response = await http.post(url, json=body)
    return response


def _vectors(response: httpx2.Response, endpoint: Endpoint, is_ollama: bool) -> list[list[float]]:
    try:
        data = response.raise_for_status().json()
        if is_ollama:
            return list(data["embeddings"])
        return [item["embedding"] for item in sorted(data["data"], key=lambda i: i.get("index", 0))]
    except (httpx2.HTTPStatusError, ValueError, LookupError, TypeError, AttributeError):
        said = f"HTTP {response.status_code}: {clip(response.text, 300)}"
        raise ValueError(f"{endpoint.host} answered {said}") from None
