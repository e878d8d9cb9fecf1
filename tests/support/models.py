"""Catalog entries and calls for tests of model clients."""

import pytest

from cerebrum.catalog.entries import Model, Provider
from cerebrum.llm.client import ModelCall
from cerebrum.payloads.messages import (
    AssistantMessage,
    ModelReply,
    ModelRequest,
    TextPart,
    UserMessage,
)
from cerebrum.payloads.provider_errors import ProviderError

APIS = ("openai_chat", "openai_responses", "anthropic")
KEY = "sk-acme-0123456789abcdef"


def model(id="acme:small", **fields):
    usual = {
        "tier": "cheap",
        "strength": 40,
        "context_tokens": 128_000,
        "max_output_tokens": 4_000_000,
        "price": {"input": 1.0, "output": 2.0},
    }
    return Model.model_validate({"id": id} | usual | fields)


def make_request(prompt="hello", history=(), max_output_tokens=1000, **fields):
    """`history` holds pairs of an assistant message and the tool message that answers it."""
    later = [message for pair in history for message in pair]
    messages = [UserMessage(parts=[TextPart(text=prompt)]), *later]
    return ModelRequest(messages=messages, max_output_tokens=max_output_tokens, **fields)


def text_reply(text, usage):
    return ModelReply(AssistantMessage.of(text), usage)


class Caller:
    """Calls one provider, whose entry, model and environment a test may change."""

    def __init__(self, models, api, url):
        self.models = models
        self.api = api
        self.entry = {"api": api, "base_url": f"{url}/v1", "api_key_env": "ACME_KEY"}
        self.model = model()
        self.env = {"ACME_KEY": KEY}
        self.streamed = []

    @property
    def provider(self):
        return Provider.model_validate(self.entry)

    async def ask(self, prompt="hello", **fields):
        request = make_request(prompt, **fields)
        call = ModelCall(self.provider, self.model, request, self.env, self.streamed.append)
        return await self.models.complete(call)

    async def failure(self, prompt="hello", **fields):
        with pytest.raises(ProviderError) as caught:
            await self.ask(prompt, **fields)
        return caught.value
