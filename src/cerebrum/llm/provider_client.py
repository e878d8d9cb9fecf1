"""The `ModelClient` that calls real providers, through the adapter for each one's protocol."""

import asyncio
import logging
from collections.abc import Callable, Iterable

from cerebrum.catalog.effort import effort_for
from cerebrum.catalog.entries import Api
from cerebrum.catalog.pricing import USUAL_SURCHARGES, Usage
from cerebrum.llm.client import ModelCall, ModelClient
from cerebrum.llm.endpoints import Endpoint, endpoint_for, sdk_for
from cerebrum.llm.errors import ClassifiedError, classify, make_error
from cerebrum.llm.idle_timeout import idle_timeout, may_reason
from cerebrum.llm.input_bound import input_bound
from cerebrum.llm.live_text import AnswerStream
from cerebrum.llm.ollama import truncation
from cerebrum.llm.overflow import fitting_cap
from cerebrum.llm.preparation import build_message, prepare_request
from cerebrum.llm.providers.base import ErrorResponse, Json, PreparedRequest, StreamState
from cerebrum.llm.providers.registry import ADAPTERS
from cerebrum.llm.rejected_calls import rejected_call
from cerebrum.llm.request_body import build_body, fields_named, optional_fields
from cerebrum.llm.sdks import SdkClient, TransportError, load_sdk
from cerebrum.llm.token_counting import count_input
from cerebrum.payloads.messages import ModelReply
from cerebrum.payloads.provider_errors import ProviderError, ProviderErrorCode
from cerebrum.telemetry.model_calls import observe_call
from cerebrum.util.secrets import RedactingStream

_log = logging.getLogger(__name__)

_STREAMS_PER_CLIENT = 50
# The markup around a reply's reasoning, text and call, which a stream does not show.
_MARKUP_TOKENS = 64


class ProviderClient(ModelClient):
    """Calls providers over pooled connections. Use each instance from a single event loop."""

    def __init__(self) -> None:
        self._clients: dict[Endpoint, list[SdkClient]] = {}
        self._refused: dict[tuple[Endpoint, str], set[str]] = {}
        """For each endpoint and model, the optional request fields that it does not take."""
        self._opening = asyncio.Lock()

    async def complete(self, call: ModelCall) -> ModelReply:
        redacting = RedactingStream(call.on_text)
        answer = AnswerStream(redacting.write)
        reply = await observe_call(call.model, call.request, lambda: self._send(call, answer.write))
        answer.close()
        redacting.close()
        return reply

    async def _send(self, call: ModelCall, on_text: Callable[[str], None]) -> ModelReply:
        provider, model = call.provider, call.model
        endpoint = endpoint_for(provider, call.env)
        refused = self._refused.setdefault((endpoint, model.id), set())
        try:
            prepared = prepare_request(provider, model, call.request, call.contents)
            optional = optional_fields(provider, prepared).keys() - refused
            body = build_body(provider, prepared, refused)
            client = await self._client(endpoint)
        except Exception as error:
            raise make_error(model.id, "bad_request", repr(error), Usage()) from None
        if provider.local:
            truncation.check_prompt(model, prepared)

        stream = StreamState(on_text)
        try:
            await _receive(call, client, endpoint, body, stream)
        except ErrorResponse as response:
            classified = classify(response.status, response.body, response.headers)
            is_invalid = classified.fault == "bad_request" and response.status in (400, 422)
            if is_invalid and (named := fields_named(classified.text, optional)):
                # The refusal cost nothing, and the call needs neither field.
                _log.warning("%s does not take %s, so it is left out.", model.id, ", ".join(named))
                refused |= named
                return await self._send(call, on_text)
            return _reply_to_error(call, prepared, stream, classified, response.status)
        except Exception as error:
            # Once the model has finished, a broken connection loses only the usage.
            if stream.finish_reason is None or not isinstance(error, TransportError):
                raise _stream_error(error, call, stream) from None
        if provider.local and stream.finish_reason:
            await truncation.check_reply(client.http, endpoint, provider, model, prepared, stream)
        return _build_reply(call, prepared, stream, _billed_usage(call, stream))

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


async def _receive(
    call: ModelCall, client: SdkClient, endpoint: Endpoint, body: Json, stream: StreamState
) -> None:
    adapter = ADAPTERS[call.provider.api]
    try:
        async with idle_timeout(call.provider.idle_timeout_s, stream, reasons=_may_reason(call)):
            await client.stream(adapter.PATH, body, lambda event: adapter.read_event(event, stream))
    except TimeoutError:
        raise TransportError(f"{endpoint.host} sent no output", timed_out=True) from None


def _may_reason(call: ModelCall) -> bool:
    return may_reason(call.model, effort_for(call.model, call.request.effort))


def _build_reply(
    call: ModelCall, prepared: PreparedRequest, stream: StreamState, usage: Usage | None
) -> ModelReply:
    """Return the reply of a stream that has ended, or raise the error that its ending means."""
    outcome = stream.finish_reason or "stream_cut"
    if outcome == "tool_call_rejected":
        reason = f"The provider could not read the call ({stream.raw_finish_reason})."
        return _rejected_reply(call, prepared, stream, usage, reason)
    if outcome == "answered":
        tokens = (usage.reasoning or usage.output) if usage else prepared.max_output_tokens
        try:
            return ModelReply(build_message(call.provider.api, call.request, stream, tokens), usage)
        except Exception as error:  # Any field of the stream may have had the wrong type.
            raise make_error(call.model.id, "stream_cut", str(error), usage) from None
    if outcome == "unavailable" and not stream.outputs:
        usage = _usage_before_output(call, stream)
    if outcome == "reply_truncated":
        detail = f"{prepared.max_output_tokens:,} tokens; raise the level's max_output_tokens"
        cut = make_error(call.model.id, outcome, detail, usage)
        cut.cut_text, cut.reasoning_bytes = stream.text(), stream.reasoning_bytes
        raise cut
    detail = stream.raw_finish_reason or "the stream closed early"
    raise make_error(call.model.id, outcome, detail, usage)


def _rejected_reply(
    call: ModelCall,
    prepared: PreparedRequest,
    stream: StreamState,
    usage: Usage | None,
    reason: str,
    generation: str = "",
) -> ModelReply:
    """Return a reply that holds only the rejected call, as no other call of it may be run."""
    if not call.request.tools:
        raise make_error(call.model.id, "stream_cut", reason, usage)
    stream.calls = [rejected_call(stream, reason, generation)]
    stream.finish_reason = "answered"
    return _build_reply(call, prepared, stream, usage)


def _reply_to_error(
    call: ModelCall,
    prepared: PreparedRequest,
    stream: StreamState,
    error: ClassifiedError,
    status: int,
) -> ModelReply:
    """Return the reply that a rejected tool call becomes. Raise for any other error."""
    usage = _billed_usage(call, stream)
    if error.fault == "tool_call_rejected":
        if usage is None:
            usage = Usage() if status >= 300 else _usage_bound(call, prepared, stream, error)
        return _rejected_reply(call, prepared, stream, usage, error.message, error.generation)
    ended_badly = stream.finish_reason in ("reply_truncated", "refused", "tool_call_rejected")
    if ended_badly and error.fault in ("bad_request", "unavailable"):
        return _build_reply(call, prepared, stream, usage)  # The error only restates the ending.
    if status < 300 and not stream.outputs:
        usage = _usage_before_output(call, stream)
    elif usage is None and error.did_no_work and not stream.started:
        usage = Usage()
    advice = error.advice
    if error.fault == "auth" and call.provider.variables and not advice:
        advice = f"check {' and '.join(call.provider.variables)}"
    detail = f"{advice}; {error.detail}" if advice else error.detail
    is_overflow = error.fault == "context_overflow"
    cap = fitting_cap(error.text, prepared.max_output_tokens) if is_overflow else None
    raise make_error(call.model.id, error.fault, detail, usage, error.retry_after_s, cap) from None


def _stream_error(error: Exception, call: ModelCall, stream: StreamState) -> ProviderError:
    if not isinstance(error, TransportError):
        return make_error(call.model.id, "stream_cut", f"unreadable stream: {error!r}", None)
    fault: ProviderErrorCode = "stream_cut" if stream.started else "unavailable"
    usage = None if error.sent else Usage()
    return make_error(call.model.id, "timeout" if error.timed_out else fault, str(error), usage)


def _billed_usage(call: ModelCall, stream: StreamState) -> Usage | None:
    """Trust the counts only once the model has finished, and zero only if it wrote nothing."""
    usage = stream.usage if stream.finish_reason else None
    if usage is None or (usage.total == 0 and (stream.text() or stream.calls)):
        return None
    return _with_surcharge(call, stream, usage)


def _usage_before_output(call: ModelCall, stream: StreamState) -> Usage:
    """Return the usage of an error that came inside an HTTP 200, before any output."""
    usage = stream.usage or stream.opening_usage
    return _with_surcharge(call, stream, usage) if usage else Usage()


def _usage_bound(
    call: ModelCall, prepared: PreparedRequest, stream: StreamState, error: ClassifiedError
) -> Usage:
    """Return the most that a rejected call can have used, at one token for each byte seen."""
    output = prepared.max_output_tokens
    hid_reasoning = _may_reason(call) and not stream.showed_reasoning
    if (error.generation or stream.is_answering) and not hid_reasoning:
        written = stream.generated_bytes + len(error.generation.encode(errors="replace"))
        output = min(output, written + _MARKUP_TOKENS)
    prompt = input_bound(call.provider, call.model, call.request)
    return _with_surcharge(call, stream, Usage(input=prompt, output=output, is_bound=True))


def _with_surcharge(call: ModelCall, stream: StreamState, usage: Usage) -> Usage:
    """Name the tier that the provider reported, unless the catalog's rates are already for it."""
    tier, extra = str(stream.tier), call.provider.extra_body
    asked = {str(extra.get(name)) for name in ("service_tier", "inference_geo")}
    is_usual = tier in USUAL_SURCHARGES and asked.isdisjoint(USUAL_SURCHARGES)
    if is_usual or tier in call.model.price.surcharges:
        return usage.model_copy(update={"surcharge": tier})
    return usage
