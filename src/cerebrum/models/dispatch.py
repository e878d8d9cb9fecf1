"""The `ModelClient` that calls real providers, through the adapter for each one's protocol."""

import asyncio
import json
from collections.abc import Callable, Iterable

from cerebrum.errors import InputError
from cerebrum.models import sdks, silent_cuts
from cerebrum.models.adapters import ADAPTERS
from cerebrum.models.calls import AssistantMessage, Reply, Request, UserMessage
from cerebrum.models.client import ModelCall, ModelClient
from cerebrum.models.effort import effort_for
from cerebrum.models.endpoints import Endpoint, endpoint_for, sdk_for
from cerebrum.models.entries import Api, Model, Provider
from cerebrum.models.faults import classify, failure
from cerebrum.models.pricing import Usage
from cerebrum.models.provider_errors import Fault, ProviderError
from cerebrum.models.silence import idle_timeout, may_reason
from cerebrum.models.tool_use import build_message, fit
from cerebrum.models.wire import Incoming, Outgoing, Rejected, as_json
from cerebrum.secrets import RedactingStream
from cerebrum.telemetry.calls import observed

# Providers rewrite a tool call in their own markup, which can be longer than its JSON.
_TOKENS_PER_CALL = 64
_TOKENS_PER_ARGUMENT = 16
_STREAMS_EACH = 50


class Models(ModelClient):
    """Calls providers over pooled connections. Use each instance from a single event loop."""

    def __init__(self) -> None:
        self._clients: dict[Endpoint, list[sdks.Client]] = {}
        self._opening = asyncio.Lock()

    async def complete(self, call: ModelCall) -> Reply:
        redacting = RedactingStream(call.on_text)
        reply = await observed(call.model, call.request, lambda: self._send(call, redacting.write))
        redacting.close()
        return reply

    async def _send(self, call: ModelCall, on_text: Callable[[str], None]) -> Reply:
        provider, model, request = call.provider, call.model, call.request
        endpoint, adapter = endpoint_for(provider, call.env), ADAPTERS[provider.api]
        try:
            outgoing = fit(provider, model, request)
            body = outgoing.vendor_fields | adapter.body(provider, outgoing)
            client = await self._client(endpoint)
        except Exception as error:
            raise failure(model.id, "bad_request", repr(error), Usage()) from None
        if provider.local:
            silent_cuts.check_prompt(model, outgoing)

        incoming = Incoming(on_text)
        reasons = may_reason(model, effort_for(model, request.effort))
        try:
            try:
                async with idle_timeout(provider.idle_timeout_s, incoming, reasons=reasons):
                    await client.stream(adapter.PATH, body, lambda e: adapter.read(e, incoming))
            except TimeoutError:
                raise sdks.Broken(f"{endpoint.host} sent no output", timed_out=True) from None
        except Exception as error:
            # Once the model has finished, a broken connection loses only the usage.
            if incoming.ending is None or not isinstance(error, sdks.Broken):
                raise _explain(error, provider, model, incoming) from None
        if provider.local and incoming.ending:
            await silent_cuts.check_reply(
                client.http, endpoint, provider, model, outgoing, incoming
            )
        return _reply(call, outgoing, incoming)

    async def aclose(self) -> None:
        while self._clients:
            for client in self._clients.popitem()[1]:
                await client.aclose()

    async def _client(self, endpoint: Endpoint) -> sdks.Client:
        """Return a client with room. A pool checks all its streams on each request, so keep it small."""
        clients = self._clients.setdefault(endpoint, [])

        def with_room() -> sdks.Client | None:
            return next((client for client in clients if client.streams < _STREAMS_EACH), None)

        while not (client := with_room()):
            async with self._opening:
                if not with_room():
                    clients.append(await asyncio.to_thread(sdks.Client, endpoint))
        return client


def preload(apis: Iterable[Api]) -> None:
    """Import these protocols' SDKs now, so that the first call does not wait seconds for it."""
    for sdk in {sdk_for(api) for api in apis}:
        sdks.load(sdk)


def input_bound(provider: Provider, model: Model, request: Request) -> int:
    """Return an upper bound on the billed input tokens, counting one token for each byte."""
    outgoing = fit(provider, model, request)
    schema = as_json(outgoing.native.schema) if outgoing.native else ""
    texts = [outgoing.system or "", schema]
    texts += [message.text for message in outgoing.messages if isinstance(message, UserMessage)]
    size = sum(len(text.encode()) for text in texts) + provider.framing_tokens
    size += _tool_use_bound(provider, outgoing)
    return min(size, model.context_tokens)  # A longer prompt is rejected, and costs nothing.


def _tool_use_bound(provider: Provider, outgoing: Outgoing) -> int:
    adapter = ADAPTERS[provider.api]
    history = [message for message in outgoing.messages if not isinstance(message, UserMessage)]
    encoded = [adapter.tool(tool) for tool in outgoing.tools]
    hidden = provider.tool_framing_tokens if outgoing.tools or history else 0
    for message in history:
        encoded += adapter.encode_message(provider, message)
        if isinstance(message, AssistantMessage):
            hidden += message.reasoning.tokens if message.reasoning else 0
            for call in message.tool_calls:
                hidden += _TOKENS_PER_CALL + _TOKENS_PER_ARGUMENT * len(json.loads(call.arguments))
    return hidden + sum(len(as_json(item).encode()) for item in encoded)


def _reply(call: ModelCall, outgoing: Outgoing, incoming: Incoming) -> Reply:
    usage = _billed(incoming)
    if incoming.ending == "answered":
        tokens = (usage.reasoning or usage.output) if usage else outgoing.max_output_tokens
        try:
            return Reply(build_message(call.provider.api, call.request, incoming, tokens), usage)
        except (ValueError, InputError) as error:
            raise failure(call.model.id, "stream_cut", str(error), usage) from None
    if incoming.ending == "unavailable" and not incoming.outputs:
        usage = _reported(incoming)
    if incoming.ending == "reply_truncated":
        detail = f"{outgoing.max_output_tokens:,} tokens; raise the level's max_output_tokens"
    else:
        detail = incoming.reason or "the stream closed early"
    raise failure(call.model.id, incoming.ending or "stream_cut", detail, usage)


def _billed(incoming: Incoming) -> Usage | None:
    """Trust the counts only once the model has finished, and zero only if it wrote nothing."""
    usage = incoming.usage if incoming.ending else None
    wrote = incoming.text() or incoming.calls
    return None if usage is not None and usage.total == 0 and wrote else usage


def _reported(incoming: Incoming) -> Usage:
    """Return the usage of an error that came inside an HTTP 200, before any output."""
    return incoming.usage or incoming.opening_usage or Usage()


def _explain(error: Exception, provider: Provider, model: Model, sofar: Incoming) -> ProviderError:
    if isinstance(error, Rejected):
        rejection = classify(error.status, error.body, error.headers)
        usage = _billed(sofar)
        if error.status < 300 and not sofar.outputs:
            usage = _reported(sofar)
        elif usage is None and rejection.turned_away and not sofar.started:
            usage = Usage()
        detail = rejection.detail
        if rejection.fault == "auth" and provider.api_key_env:
            detail = f"check {provider.api_key_env}; {detail}"
        return failure(model.id, rejection.fault, detail, usage, rejection.retry_after_s)
    if not isinstance(error, sdks.Broken):
        return failure(model.id, "stream_cut", f"unreadable stream: {error!r}", None)
    fault: Fault = "stream_cut" if sofar.started else "unavailable"
    usage = None if error.sent else Usage()
    return failure(model.id, "timeout" if error.timed_out else fault, str(error), usage)
