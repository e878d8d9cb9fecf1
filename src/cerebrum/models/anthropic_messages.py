"""Anthropic's Messages protocol."""

from __future__ import annotations

from cerebrum.models.entries import Provider
from cerebrum.models.wire import Ending, Incoming, Json, Outgoing, Rejected, at, plausible_usage

PATH = "/v1/messages"

_ENDINGS: dict[str, Ending] = {
    "end_turn": "answered",
    "stop_sequence": "answered",
    "max_tokens": "reply_truncated",
    "refusal": "refused",
    "model_context_window_exceeded": "context_overflow",
}


def body(provider: Provider, outgoing: Outgoing) -> Json:
    fields: Json = {
        "model": outgoing.model,
        "messages": [{"role": "user", "content": outgoing.prompt}],
        "max_tokens": outgoing.max_output_tokens,
        "stream": True,
    }
    output: Json = {}
    if outgoing.system:
        fields["system"] = outgoing.system
    if outgoing.effort == "none":
        fields["thinking"] = {"type": "disabled"}
    elif outgoing.effort:
        fields["thinking"] = {"type": "adaptive"}
        output["effort"] = outgoing.effort
    if outgoing.native:
        output["format"] = {"type": "json_schema", "schema": outgoing.native.schema}
    if output:
        fields["output_config"] = outgoing.vendor_fields.get("output_config", {}) | output
    return fields


def read(event: Json, incoming: Incoming) -> None:
    match event.get("type"):
        case "content_block_delta":
            incoming.add(at(event, "delta", "text") or "")
        case "content_block_start":
            incoming.started = True
            incoming.add(at(event, "content_block", "text") or "")
        case "message_start":
            # The prompt has been read, and may be billed. The output count here is a placeholder.
            incoming.started = True
            incoming.counts = (at(event, "message", "usage") or {}) | {"output_tokens": None}
        case "message_delta":
            _count(event.get("usage") or {}, incoming)
            if reason := at(event, "delta", "stop_reason"):
                category = at(event, "delta", "stop_details", "category")
                detail = f"{reason}, {category}" if category else reason
                incoming.end(_ENDINGS.get(reason, "stream_cut"), detail)
        case "error":
            raise Rejected(event)


def _count(totals: Json, incoming: Incoming) -> None:
    counts = incoming.counts
    counts.update((name, total) for name, total in totals.items() if total is not None)
    incoming.usage = plausible_usage(
        counts.get("input_tokens"),
        counts.get("output_tokens"),
        cache_read=counts.get("cache_read_input_tokens"),
        cache_write=counts.get("cache_creation_input_tokens"),
        reasoning=at(counts, "output_tokens_details", "thinking_tokens"),
        inclusive=False,
    )
