"""Ollama cuts a prompt that is too long, and answers as if it had not. This notices."""

from __future__ import annotations

from contextlib import suppress

import httpx2

from cerebrum.models.calls import Usage
from cerebrum.models.endpoints import Endpoint
from cerebrum.models.entries import Model, Provider
from cerebrum.models.faults import failure
from cerebrum.models.wire import Incoming, Outgoing, as_json

# Far above the average of any real text, so that no prompt which fits is turned away.
_MOST_CHARS_PER_TOKEN = 16
# Shorter exchanges fit any window, and are not worth a second request.
_SMALLEST_WINDOW = 256
_ASK_TIMEOUT_S = 5


def check_prompt(model: Model, outgoing: Outgoing) -> None:
    """Spare the CPU a prompt that cannot fit. A word is at least one token."""
    window = model.context_tokens
    texts = [outgoing.system or "", outgoing.prompt, *(t.description for t in outgoing.tools)]
    for turn in outgoing.history:
        texts += [turn.text, *(f"{as_json(call.arguments)} {call.result}" for call in turn.calls)]
    text = " ".join(texts)
    if len(text) > window * _MOST_CHARS_PER_TOKEN or len(text.split()) > window:
        raise failure(model.id, "context_overflow", f"it holds {window:,} tokens", Usage())


async def check_reply(
    http: httpx2.AsyncClient,
    endpoint: Endpoint,
    provider: Provider,
    model: Model,
    outgoing: Outgoing,
    incoming: Incoming,
) -> None:
    """A cut prompt is reported as filling the window, and a full window forgets its start."""
    usage = incoming.usage
    if usage is None:
        return
    # It calls a reply that ran into the cap finished, if it holds a call or went over Responses.
    unsure = incoming.calls or provider.api == "openai_responses"
    if unsure and usage.output >= outgoing.max_output_tokens:
        incoming.end("reply_truncated", "max_output_tokens")
    if usage.total >= _SMALLEST_WINDOW:
        window = await _loaded_window(http, endpoint, model) or model.context_tokens
        if usage.prompt >= window or (usage.total > window and incoming.ending == "answered"):
            incoming.end("context_overflow", f"Ollama runs it with a window of {window:,} tokens")


async def _loaded_window(http: httpx2.AsyncClient, endpoint: Endpoint, model: Model) -> int | None:
    """The window is the server's setting, and can be smaller than the catalog says."""
    names = (model.wire_name, f"{model.wire_name}:latest")
    with suppress(httpx2.HTTPError, ValueError, LookupError, TypeError):
        response = await http.get(
            f"{endpoint.root}/api/ps", headers=endpoint.authorization, timeout=_ASK_TIMEOUT_S
        )
        for loaded in response.json()["models"]:
            if loaded["name"] in names:
                return int(loaded["context_length"])
    return None
