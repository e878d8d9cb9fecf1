"""Detects that Ollama has truncated a prompt or a reply, which it does not report."""

from contextlib import suppress

import httpx2

from cerebrum.catalog.entries import Model, Provider
from cerebrum.catalog.pricing import Usage
from cerebrum.llm.endpoints import Endpoint
from cerebrum.llm.errors import make_error
from cerebrum.llm.providers.base import PreparedRequest, StreamState
from cerebrum.payloads.messages import AssistantMessage, ToolMessage

# Far above the average of any real text, so that no prompt which fits is rejected.
_MAX_CHARS_PER_TOKEN = 16
# Shorter exchanges fit any window, and are not worth a second request.
_SMALLEST_WINDOW = 256
_PS_TIMEOUT_S = 5


def check_prompt(model: Model, prepared: PreparedRequest) -> None:
    """Reject a prompt that cannot fit, before it uses any CPU. A word is at least one token."""
    window = model.context_tokens
    texts = [prepared.system or "", *(tool.description for tool in prepared.tools)]
    for message in prepared.messages:
        texts += (
            [r.text for r in message.parts] if isinstance(message, ToolMessage) else [message.text]
        )
        if isinstance(message, AssistantMessage):
            texts += [call.arguments for call in message.tool_calls]
    text = " ".join(texts)
    if len(text) > window * _MAX_CHARS_PER_TOKEN or len(text.split()) > window:
        raise make_error(model.id, "context_overflow", f"it holds {window:,} tokens", Usage())


async def check_reply(
    http: httpx2.AsyncClient,
    endpoint: Endpoint,
    provider: Provider,
    model: Model,
    prepared: PreparedRequest,
    stream: StreamState,
) -> None:
    """Fail the reply if the window was full: Ollama has then dropped the start of the prompt."""
    usage = stream.usage
    if usage is None:
        return
    # Ollama reports a reply that hit the cap as finished if it has a call or came over Responses.
    hides_truncation = stream.calls or provider.api == "openai_responses"
    if hides_truncation and usage.output >= prepared.max_output_tokens:
        stream.end("reply_truncated", "max_output_tokens")
    if usage.total >= _SMALLEST_WINDOW:
        window = await _loaded_window(http, endpoint, model) or model.context_tokens
        if usage.prompt >= window or (usage.total > window and stream.finish_reason == "answered"):
            stream.end("context_overflow", f"Ollama runs it with a window of {window:,} tokens")


async def _loaded_window(http: httpx2.AsyncClient, endpoint: Endpoint, model: Model) -> int | None:
    """Return the server's context window, which can be smaller than the catalog's."""
    names = (model.wire_name, f"{model.wire_name}:latest")
    with suppress(httpx2.HTTPError, ValueError, LookupError, TypeError):
        response = await http.get(
            f"{endpoint.root}/api/ps", headers=endpoint.authorization, timeout=_PS_TIMEOUT_S
        )
        for loaded in response.json()["models"]:
            if loaded["name"] in names:
                return int(loaded["context_length"])
    return None
