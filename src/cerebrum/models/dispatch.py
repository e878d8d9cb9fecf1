"""One call to one model. Choosing the model, and retrying, are the caller's."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from functools import partial

from cerebrum.errors import InputError
from cerebrum.models import anthropic_messages, openai_chat, openai_responses, sdks, silent_cuts
from cerebrum.models.calls import Fault, ProviderError, Reply, Request, Turn, Usage
from cerebrum.models.effort import effort_for
from cerebrum.models.endpoints import Endpoint, endpoint_for, sdk_for
from cerebrum.models.entries import Api, Model, Provider
from cerebrum.models.faults import classify, failure
from cerebrum.models.silence import idle_timeout, may_reason
from cerebrum.models.tool_use import Native, new_turn
from cerebrum.models.wire import Adapter, Incoming, Outgoing, Rejected, as_json, fit
from cerebrum.secrets import RedactingStream
from cerebrum.settings import Environment
from cerebrum.telemetry.calls import observed

_ADAPTERS: dict[Api, Adapter] = {
    "anthropic": anthropic_messages,
    "openai_responses": openai_responses,
    "openai_chat": openai_chat,
}
# Providers rewrite a call in markup of their own, which can be longer than its JSON.
_TOKENS_PER_CALL = 64
_TOKENS_PER_ARGUMENT = 16
_STREAMS_EACH = 50


class Models:
    """Calls models, and keeps the connections. Use one from a single event loop."""

    def __init__(self) -> None:
        self._clients: dict[Endpoint, list[sdks.Client]] = {}
        self._opening = asyncio.Lock()

    async def complete(
        self,
        provider: Provider,
        model: Model,
        request: Request,
        env: Environment,
        on_text: Callable[[str], None],
    ) -> Reply:
        """Stream one answer. There is no deadline: cancel the call, and its stream is closed."""
        shown = RedactingStream(on_text)
        call = partial(self._complete, provider, model, request, env, shown.write)
        reply = await observed(model, request, call)
        shown.close()
        return reply

    async def _complete(
        self,
        provider: Provider,
        model: Model,
        request: Request,
        env: Environment,
        on_text: Callable[[str], None],
    ) -> Reply:
        endpoint = endpoint_for(provider, env)
        adapter = _ADAPTERS[provider.api]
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
        return _reply(provider.api, model, outgoing, incoming)

    async def aclose(self) -> None:
        while self._clients:
            for client in self._clients.popitem()[1]:
                await client.aclose()

    async def _client(self, endpoint: Endpoint) -> sdks.Client:
        """A connection pool checks all its streams on each request, so no client gets many."""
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
    """The most input tokens this request can be billed: no token is shorter than a byte."""
    outgoing = fit(provider, model, request)
    schema = as_json(outgoing.native.schema) if outgoing.native else ""
    sent = (outgoing.prompt, outgoing.system or "", schema)
    size = sum(len(text.encode()) for text in sent) + provider.framing_tokens
    size += _tool_use_bound(provider, outgoing)
    return min(size, model.context_tokens)  # A longer prompt is refused, and costs nothing.


def _tool_use_bound(provider: Provider, outgoing: Outgoing) -> int:
    adapter = _ADAPTERS[provider.api]
    sent = [adapter.tool(tool) for tool in outgoing.tools]
    hidden = provider.tool_framing_tokens if outgoing.tools or outgoing.history else 0
    for turn in outgoing.history:
        sent += adapter.messages(provider, turn)
        hidden += turn.hidden_tokens
        hidden += sum(
            _TOKENS_PER_CALL + _TOKENS_PER_ARGUMENT * len(c.arguments) for c in turn.calls
        )
    return hidden + sum(len(as_json(part).encode()) for part in sent)


def _reply(api: Api, model: Model, outgoing: Outgoing, incoming: Incoming) -> Reply:
    usage = _billed(incoming)
    if incoming.ending == "answered":
        try:
            return Reply(incoming.text(), usage, _turn(api, outgoing, incoming, usage))
        except (ValueError, InputError) as error:
            raise failure(model.id, "stream_cut", str(error), usage) from None
    if incoming.ending == "unavailable" and not incoming.outputs:
        usage = _reported(incoming)
    if incoming.ending == "reply_truncated":
        detail = f"{outgoing.max_output_tokens:,} tokens; raise the level's max_output_tokens"
    else:
        detail = incoming.reason or "the stream closed early"
    raise failure(model.id, incoming.ending or "stream_cut", detail, usage)


def _turn(api: Api, outgoing: Outgoing, incoming: Incoming, usage: Usage | None) -> Turn | None:
    if not incoming.calls:
        if incoming.reason.lower() in ("tool_use", "tool_calls", "function_call"):
            raise ValueError("it announced a tool call, and sent none")
        return None
    if not outgoing.tools:
        raise ValueError("it called a tool, and none was offered")
    native = None
    if parts := _ADAPTERS[api].echo(incoming):
        tokens = (usage.reasoning or usage.output) if usage else outgoing.max_output_tokens
        native = Native(api=api, parts=parts, tokens=tokens)
    number = len(outgoing.history) + 1
    return new_turn(incoming.text(), incoming.calls, native, outgoing.names, number)


def _billed(incoming: Incoming) -> Usage | None:
    """Counts are believed only once the model has stopped, and zero only if it wrote nothing."""
    usage = incoming.usage if incoming.ending else None
    wrote = incoming.text() or incoming.calls
    return None if usage is not None and usage.total == 0 and wrote else usage


def _reported(incoming: Incoming) -> Usage:
    """The cost of an error that came inside a 200, before any output."""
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
