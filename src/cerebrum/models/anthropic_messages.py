"""The adapter for Anthropic's Messages protocol."""

import json

from cerebrum.models.calls import AssistantMessage, Message, ToolMessage, ToolSpec, UserMessage
from cerebrum.models.entries import Provider, SchemaSupport
from cerebrum.models.wire import (
    Draft,
    Ending,
    Incoming,
    Json,
    Outgoing,
    Rejected,
    at,
    plausible_usage,
    replay_blocks,
)

PATH = "/v1/messages"
SCHEMA_SUPPORT: SchemaSupport = "closed"
SCHEMA_WITH_TOOLS = True
KEEPS_CALL_IDS = False

_ENDINGS: dict[str, Ending] = {
    "end_turn": "answered",
    "stop_sequence": "answered",
    "tool_use": "answered",
    "max_tokens": "reply_truncated",
    "refusal": "refused",
    "model_context_window_exceeded": "context_overflow",
}
_THINKING = ("thinking", "redacted_thinking")


def body(provider: Provider, outgoing: Outgoing) -> Json:
    fields: Json = {
        "model": outgoing.model,
        "messages": [m for each in outgoing.messages for m in encode_message(provider, each)],
        "max_tokens": outgoing.max_output_tokens,
        "stream": True,
    }
    output: Json = {}
    if outgoing.system:
        fields["system"] = outgoing.system
    if outgoing.tools:
        fields["tools"] = [tool(spec) for spec in outgoing.tools]
    if outgoing.cache:
        fields["cache_control"] = {"type": "ephemeral"}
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


def tool(spec: ToolSpec) -> Json:
    return {"name": spec.name, "description": spec.description, "input_schema": spec.parameters}


def encode_message(provider: Provider, message: Message) -> list[Json]:
    match message:
        case UserMessage():
            return [{"role": "user", "content": message.text}]
        case AssistantMessage():
            return [{"role": "assistant", "content": _assistant_blocks(message)}]
        case ToolMessage():
            results = [
                {"type": "tool_result", "tool_use_id": r.call_id, "content": r.text}
                | {"is_error": r.is_error}
                for r in message.parts
            ]
            return [{"role": "user", "content": results}]


def _assistant_blocks(message: AssistantMessage) -> list[Json]:
    blocks: list[Json] = [] if message.reasoning else [{"type": "text", "text": message.text}]
    for block, call in replay_blocks(message, "tool_use"):
        if call:
            block = block | {"id": call.id, "name": call.name, "input": json.loads(call.arguments)}
        blocks.append(block)
    return [block for block in blocks if block["type"] != "text" or block["text"].strip()]


def echo(incoming: Incoming) -> list[Json]:
    """Thinking blocks are signed and must keep their position, so all blocks are returned."""
    blocks = list(incoming.parts.values())
    return blocks if any(block["type"] in _THINKING for block in blocks) else []


def read(event: Json, incoming: Incoming) -> None:
    match event.get("type"):
        case "content_block_delta":
            _extend(event.get("index"), event.get("delta") or {}, incoming)
        case "content_block_start":
            _open(event.get("index"), event.get("content_block") or {}, incoming)
        case "message_start":
            # The prompt has been read, and may be billed. The output count here is a placeholder.
            incoming.started = True
            _count({"output_tokens": 0} | (at(event, "message", "usage") or {}), incoming)
            incoming.opening_usage, incoming.usage = incoming.usage, None
            incoming.counts["output_tokens"] = None
        case "content_block_stop":
            incoming.reasoning = False
        case "message_delta":
            _count(event.get("usage") or {}, incoming)
            if reason := at(event, "delta", "stop_reason"):
                category = at(event, "delta", "stop_details", "category")
                detail = f"{reason}, {category}" if category else reason
                incoming.end(_ENDINGS.get(reason, "stream_cut"), detail)
        case "error":
            raise Rejected(event)


def _open(index: int | None, block: Json, incoming: Incoming) -> None:
    incoming.started = True
    kind = block.get("type")
    incoming.reasoning = kind in _THINKING
    incoming.outputs += kind != "text"
    if kind == "tool_use":
        id, name = block.get("id") or "", block.get("name") or ""
        incoming.calls.append(Draft(id, name, index, whole=block.get("input")))
        incoming.parts[index] = {"type": kind}
    elif kind in _THINKING:
        incoming.parts[index] = block
    elif kind == "text":
        incoming.parts[index] = {"type": kind, "text": ""}
        _extend(index, block, incoming)


def _extend(index: int | None, delta: Json, incoming: Incoming) -> None:
    part = incoming.parts.get(index, {})
    if text := delta.get("text"):
        incoming.add(text)
        part["text"] = part.get("text", "") + text
    for name in ("thinking", "signature"):
        if name in delta:
            incoming.extend(part, name, delta[name])
    if (piece := delta.get("partial_json")) and part.get("type") == "tool_use":
        draft = next(call for call in reversed(incoming.calls) if call.position == index)
        draft.pieces.append(incoming.counted(piece))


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
