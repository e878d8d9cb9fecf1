"""Asks a provider to count a request's input tokens, which costs nothing."""

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress

import httpx2

from cerebrum.catalog.entries import Api
from cerebrum.llm.client import ModelCall
from cerebrum.llm.endpoints import Endpoint, endpoint_for
from cerebrum.llm.preparation import prepare_request
from cerebrum.llm.providers.base import Json, at
from cerebrum.llm.providers.registry import ADAPTERS
from cerebrum.llm.sdks import SdkClient
from cerebrum.payloads.provider_errors import ProviderError

# A count is an estimate. A gateway may even make it with another model's tokenizer.
_MARGIN = 0.1
_GATEWAY_MARGIN = 0.5
_TIMEOUT_S = 10
_ANTHROPIC_VERSION = {"anthropic-version": "2026-10-21"}  # The one that the SDK sends.
# The vendors' endpoints refuse any other field.
_COUNTED_FIELDS: dict[Api, tuple[str, ...]] = {
    "anthropic": ("model", "messages", "system", "tools", "thinking", "output_config"),
    "openai_responses": ("model", "input", "instructions", "tools", "reasoning", "text"),
    "openai_chat": ("model", "messages", "tools", "chat_template_kwargs"),
}
_missing_urls: set[str] = set()


async def count_input(
    call: ModelCall, client_for: Callable[[Endpoint], Awaitable[SdkClient]]
) -> int | None:
    """Return the count with its margin, or None if the server gives none for any reason."""
    provider = call.provider
    try:
        endpoint = endpoint_for(provider, call.env)
    except ProviderError:
        return None
    prepared = prepare_request(provider, call.model, call.request)
    fields = prepared.vendor_fields | ADAPTERS[provider.api].encode_request(provider, prepared)
    body = {name: fields[name] for name in _COUNTED_FIELDS[provider.api] if fields.get(name)}
    for url in () if provider.local else _urls(provider.api, endpoint):
        if count := await _ask((await client_for(endpoint)).http, endpoint, url, body):
            is_gateway = provider.api != "openai_chat" and not endpoint.is_vendor_api
            hidden = provider.tool_framing_tokens if is_gateway and prepared.tools else 0
            margin = _GATEWAY_MARGIN if is_gateway else _MARGIN
            return count + math.ceil(count * margin) + provider.framing_tokens + hidden
    return None


def _urls(api: Api, endpoint: Endpoint) -> list[str]:
    urls = {
        "anthropic": [f"{endpoint.root}/v1/messages/count_tokens"],
        "openai_responses": [f"{endpoint.url}/responses/input_tokens"],
        # llama.cpp's, and vLLM's.
        "openai_chat": [
            f"{endpoint.url}/chat/completions/input_tokens",
            f"{endpoint.root}/tokenize",
        ],
    }
    return [url for url in urls[api] if url not in _missing_urls]


async def _ask(http: httpx2.AsyncClient, endpoint: Endpoint, url: str, body: Json) -> int | None:
    headers = (_ANTHROPIC_VERSION if endpoint.sdk == "anthropic" else {}) | endpoint.authorization
    with suppress(httpx2.HTTPError, httpx2.InvalidURL, ValueError):
        response = await http.post(url, json=body, headers=headers, timeout=_TIMEOUT_S)
        if response.status_code in (404, 405) and "model" not in response.text:
            _missing_urls.add(url)
        answer = response.raise_for_status().json()
        count = at(answer, "input_tokens") or at(answer, "count")
        return count if type(count) is int and count > 0 else None
    return None
