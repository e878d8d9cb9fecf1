"""The `ModelClient` that calls real providers, through the adapter for each one's protocol."""

import asyncio
from collections.abc import Callable, Iterable

from cerebrum.catalog.effort import effort_for
from cerebrum.catalog.entries import Api, Model, Provider
from cerebrum.catalog.pricing import Usage
from cerebrum.errors import InputError
from cerebrum.llm.client import ModelCall, ModelClient
from cerebrum.llm.endpoints import Endpoint, endpoint_for, sdk_for
from cerebrum.llm.errors import classify, make_error
from cerebrum.llm.idle_timeout import idle_timeout, may_reason
from cerebrum.llm.ollama import truncation
from cerebrum.llm.preparation import build_message, prepare_request
from cerebrum.llm.providers.base import ErrorResponse, PreparedRequest, StreamState
from cerebrum.llm.providers.registry import ADAPTERS
from cerebrum.llm.sdks import SdkClient, TransportError, load_sdk
from cerebrum.llm.token_counting import count_input
from cerebrum.payloads.messages import ModelReply
from cerebrum.payloads.provider_errors import ProviderError, ProviderErrorCode
from cerebrum.telemetry.model_calls import observe_call
from cerebrum.util.secrets import RedactingStream

_STREAMS_PER_CLIENT = 50


class ProviderClient(ModelClient):
    """Calls providers over pooled connections. Use each instance from a single event loop."""

    def __init__(self) -> None:
        self._clients: dict[Endpoint, list[SdkClient]] = {}
        self._opening = asyncio.Lock()

    async def complete(self, call: ModelCall) -> ModelReply:
        redacting = RedactingStream(call.on_text)
        reply = await observe_call(
            call.model, call.request, lambda: self._send(call, redacting.write)
        )
        redacting.close()
        return reply

    async def _send(self, call: ModelCall, on_text: Callable[[str], None]) -> ModelReply:
        provider, model, request = call.provider, call.model, call.request
        endpoint, adapter = endpoint_for(provider, call.env), ADAPTERS[provider.api]
        try:
            prepared = prepare_request(provider, model, request)
            body = prepared.vendor_fields | adapter.encode_request(provider, prepared)
            client = await self._client(endpoint)
        except Exception as error:
            raise make_error(model.id, "bad_request", repr(error), Usage()) from None
        if provider.local:
            truncation.check_prompt(model, prepared)

        stream = StreamState(on_text)
        reasons = may_reason(model, effort_for(model, request.effort))
        try:
            try:
                async with idle_timeout(provider.idle_timeout_s, stream, reasons=reasons):
                    await client.stream(adapter.PATH, body, lambda e: adapter.read_event(e, stream))
            except TimeoutError:
                raise TransportError(f"{endpoint.host} sent no output", timed_out=True) from None
        except Exception as error:
            # Once the model has finished, a broken connection loses only the usage.
            if stream.finish_reason is None or not isinstance(error, TransportError):
                raise _provider_error(error, provider, model, stream) from None
        if provider.local and stream.finish_reason:
            await truncation.check_reply(client.http, endpoint, provider, model, prepared, stream)
        return _build_reply(call, prepared, stream)

    async def count_input(self, call: ModelCall) -> int | None:
        return await count_input(call, self._client)

    async def aclose(self) -> None:
        while self._clients:
            for client in self._clients.popitem()[1]:
                await client.aclose()

    async def _client(self, endpoint: Endpoint) -> SdkClient:
        """Return a client with few streams, as a pool checks all of its own on each request."""
        clients = self._clients.setdefault(endpoint, [])

        def available() -> SdkClient | None:
            return next(
                (client for client in clients if client.streams < _STREAMS_PER_CLIENT), None
            )

        while not (client := available()):
            async with self._opening:
                if not available():
                    clients.append(await asyncio.to_thread(SdkClient, endpoint))
        return client


def preload(apis: Iterable[Api]) -> None:
    """Import these protocols' SDKs now, so that the first call does not wait seconds for it."""
    for sdk in {sdk_for(api) for api in apis}:
        load_sdk(sdk)


def _build_reply(call: ModelCall, prepared: PreparedRequest, stream: StreamState) -> ModelReply:
    usage = _billed_usage(stream)
    if stream.finish_reason == "answered":
        tokens = (usage.reasoning or usage.output) if usage else prepared.max_output_tokens
        try:
            return ModelReply(build_message(call.provider.api, call.request, stream, tokens), usage)
        except (ValueError, InputError) as error:
            raise make_error(call.model.id, "stream_cut", str(error), usage) from None
    if stream.finish_reason == "unavailable" and not stream.outputs:
        usage = _usage_before_output(stream)
    if stream.finish_reason == "reply_truncated":
        detail = f"{prepared.max_output_tokens:,} tokens; raise the level's max_output_tokens"
    else:
        detail = stream.raw_finish_reason or "the stream closed early"
    raise make_error(call.model.id, stream.finish_reason or "stream_cut", detail, usage)


def _billed_usage(stream: StreamState) -> Usage | None:
    """Trust the counts only once the model has finished, and zero only if it wrote nothing."""
    usage = stream.usage if stream.finish_reason else None
    wrote = stream.text() or stream.calls
    return None if usage is not None and usage.total == 0 and wrote else usage


def _usage_before_output(stream: StreamState) -> Usage:
    """Return the usage of an error that came inside an HTTP 200, before any output."""
    return stream.usage or stream.opening_usage or Usage()


def _provider_error(
    error: Exception, provider: Provider, model: Model, stream: StreamState
) -> ProviderError:
    if isinstance(error, ErrorResponse):
        classified = classify(error.status, error.body, error.headers)
        usage = _billed_usage(stream)
        if error.status < 300 and not stream.outputs:
            usage = _usage_before_output(stream)
        elif usage is None and classified.did_no_work and not stream.started:
            usage = Usage()
        detail = classified.detail
        if classified.fault == "auth" and provider.api_key_env:
            detail = f"check {provider.api_key_env}; {detail}"
        return make_error(model.id, classified.fault, detail, usage, classified.retry_after_s)
    if not isinstance(error, TransportError):
        return make_error(model.id, "stream_cut", f"unreadable stream: {error!r}", None)
    fault: ProviderErrorCode = "stream_cut" if stream.started else "unavailable"
    usage = None if error.sent else Usage()
    return make_error(model.id, "timeout" if error.timed_out else fault, str(error), usage)
