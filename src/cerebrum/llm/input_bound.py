"""An upper bound on the input tokens that a request can be billed for."""

import json

from cerebrum.catalog.entries import Model, Provider
from cerebrum.llm.preparation import prepare_request
from cerebrum.llm.providers.base import PreparedRequest, as_json
from cerebrum.llm.providers.registry import ADAPTERS
from cerebrum.payloads.messages import AssistantMessage, ModelRequest, UserMessage

# Providers rewrite a tool call in their own markup, which can be longer than its JSON.
_TOKENS_PER_CALL = 64
_TOKENS_PER_ARGUMENT = 16


def input_bound(provider: Provider, model: Model, request: ModelRequest) -> int:
    """Return an upper bound on the billed input tokens, counting one token for each byte."""
    prepared = prepare_request(provider, model, request)
    schema = as_json(prepared.native.schema) if prepared.native else ""
    texts = [prepared.system or "", schema]
    texts += [message.text for message in prepared.messages if isinstance(message, UserMessage)]
    size = sum(len(text.encode()) for text in texts) + provider.framing_tokens
    size += _tool_use_bound(provider, prepared)
    return min(size, model.context_tokens)  # A longer prompt is rejected, and costs nothing.


def _tool_use_bound(provider: Provider, prepared: PreparedRequest) -> int:
    adapter = ADAPTERS[provider.api]
    history = [message for message in prepared.messages if not isinstance(message, UserMessage)]
    encoded = [adapter.encode_tool(tool) for tool in prepared.tools]
    hidden = provider.tool_framing_tokens if prepared.tools or history else 0
    for message in history:
        encoded += adapter.encode_message(provider, message)
        if isinstance(message, AssistantMessage):
            hidden += message.reasoning.tokens if message.reasoning else 0
            for call in message.tool_calls:
                hidden += _TOKENS_PER_CALL + _TOKENS_PER_ARGUMENT * len(json.loads(call.arguments))
    return hidden + sum(len(as_json(item).encode()) for item in encoded)
