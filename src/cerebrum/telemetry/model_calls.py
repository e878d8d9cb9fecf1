"""Records metrics and a trace span for each model call, following the GenAI conventions."""

from __future__ import annotations

import json
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from cerebrum.catalog.entries import Model
from cerebrum.catalog.pricing import Usage, cost
from cerebrum.payloads.messages import ModelReply, ModelRequest
from cerebrum.payloads.provider_errors import ProviderError
from cerebrum.telemetry import metrics, traces
from cerebrum.telemetry.metrics import outcome_label
from cerebrum.util.secrets import redact
from cerebrum.util.text import clip, storable

if TYPE_CHECKING:
    from opentelemetry.trace import Span

MAX_CONTENT_CHARS = 16_000

_PROVIDER_NAMES = {"gemini": "gcp.gemini"}


async def observe_call(
    model: Model, request: ModelRequest, call: Callable[[], Awaitable[ModelReply]]
) -> ModelReply:
    attributes: traces.Attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDER_NAMES.get(model.provider, model.provider),
        "gen_ai.request.model": model.wire_name,
        "gen_ai.request.max_tokens": request.max_output_tokens,
    }
    began, outcome = time.monotonic(), "ok"
    with traces.span(f"chat {model.wire_name}", attributes, outgoing=True) as span:
        try:
            reply = await call()
        except BaseException as error:
            outcome = outcome_label(error)
            _record_usage(model, error.usage if isinstance(error, ProviderError) else None, span)
            raise
        finally:
            metrics.CALLS.labels(model.id, outcome).observe(time.monotonic() - began)
        _record_usage(model, reply.usage, span)
        if span:
            _record_reply(request, reply, span)
        return reply


def _record_usage(model: Model, usage: Usage | None, span: Span | None) -> None:
    if usage is None:
        return
    usd = cost(model.price, usage) / 1e6
    metrics.SPEND.labels(model.id).inc(max(usd, 0))
    for kind in ("input", "cache_read", "cache_write", "output"):
        metrics.TOKENS.labels(model.id, kind).inc(max(getattr(usage, kind), 0))
    if span:
        span.set_attributes(
            {
                "gen_ai.usage.input_tokens": usage.prompt,
                "gen_ai.usage.cache_read.input_tokens": usage.cache_read,
                "gen_ai.usage.cache_creation.input_tokens": usage.cache_write,
                "gen_ai.usage.output_tokens": usage.output,
                "cerebrum.cost_usd": usd,
            }
        )


def _record_reply(request: ModelRequest, reply: ModelReply, span: Span) -> None:
    def parts(text: str) -> list[dict[str, str]]:
        return [{"type": "text", "content": storable(clip(redact(text), MAX_CONTENT_CHARS))}]

    reason = "tool_call" if reply.message.tool_calls else "stop"
    span.set_attribute("gen_ai.response.finish_reasons", [reason])
    if traces.with_content():
        user = {"role": "user", "parts": parts(request.prompt)}
        assistant = {
            "role": "assistant",
            "parts": parts(reply.message.text),
            "finish_reason": reason,
        }
        span.set_attribute("gen_ai.input.messages", json.dumps([user]))
        span.set_attribute("gen_ai.output.messages", json.dumps([assistant]))
        if request.system:
            span.set_attribute("gen_ai.system_instructions", json.dumps(parts(request.system)))
