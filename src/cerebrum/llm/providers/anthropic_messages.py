"""The adapter for Anthropic's Messages protocol."""

import json

from cerebrum.catalog.entries import Provider, SchemaSupport
from cerebrum.llm.providers.base import (
    ErrorResponse,
    Json,
    PreparedRequest,
    StreamState,
    at,
    echoed_blocks,
    parse_usage,
    user_content,
)
from cerebrum.llm.providers.tool_calls import PartialToolCall
from cerebrum.payloads.messages import (
    AssistantMessage,
    MediaPart,
    Message,
    ToolMessage,
    ToolSpec,
    UserMessage,
)

PATH = "/v1/messages"
SCHEMA_SUPPORT: SchemaSupport = "closed"
SCHEMA_WITH_TOOLS = True
KEEPS_CALL_IDS = False

_THINKING = ("thinking", "redacted_thinking")


def encode_request(provider: Provider, prepared: PreparedRequest) -> Json:
    fields: Json = {
        "model": prepared.model,
        "messages": [m for each in prepared.messages for m in encode_message(provider, each)],
        "max_tokens": prepared.max_output_tokens,
        "stream": True,
    }
    output: Json = {}
    if prepared.system:
        fields["system"] = prepared.system
    if prepared.tools:
        fields["tools"] = [encode_tool(spec) for spec in prepared.tools]
    fields |= _sampling(provider, prepared.sampling)
    if prepared.effort == "none":
        fields["thinking"] = {"type": "disabled"}
    elif prepared.effort:
        fields["thinking"] = {"type": "adaptive"}
        output["effort"] = prepared.effort
    if prepared.native:
        output["format"] = {"type": "json_schema", "schema": prepared.native.schema}
    if output:
        fields["output_config"] = (prepared.vendor_fields.get("output_config") or {}) | output
    return fields


def _sampling(provider: Provider, sampling: Json) -> Json:
    """Anthropic has dropped `temperature` and `top_p`, and refuses a blank stop sequence."""
    stop = [text for text in sampling.get("stop", ()) if text.strip() or not provider.is_vendor]
    kept = () if provider.is_vendor else ("temperature", "top_p")
    fields = {name: sampling[name] for name in kept if name in sampling}
    return fields | ({"stop_sequences": stop} if stop else {})


def encode_tool(spec: ToolSpec) -> Json:
    return {"name": spec.name, "description": spec.description, "input_schema": spec.parameters}


def encode_message(provider: Provider, message: Message) -> list[Json]:
    match message:
        case UserMessage():
            return [{"role": "user", "content": user_content(message, "text", _encode_media)}]
        case AssistantMessage():
            return [{"role": "assistant", "content": _assistant_blocks(message)}]
        case ToolMessage():
            results = [
                {"type": "tool_result", "tool_use_id": r.call_id, "content": r.text}
                | {"is_error": r.is_error}
                for r in message.parts
            ]
            return [{"role": "user", "content": results}]


def _encode_media(part: MediaPart) -> Json:
    source = {"type": "base64", "media_type": part.media_type, "data": part.base64}
    return {"type": "document" if part.is_pdf else "image", "source": source}


def _assistant_blocks(message: AssistantMessage) -> list[Json]:
    blocks: list[Json] = [] if message.reasoning else [{"type": "text", "text": message.text}]
    for block, call in echoed_blocks(message, "tool_use"):
        if call:
            block = block | {"id": call.id, "name": call.name, "input": json.loads(call.arguments)}
        blocks.append(block)
    return [block for block in blocks if block["type"] != "text" or block["text"].strip()]


def blocks_to_echo(stream: StreamState) -> list[Json]:
    """Thinking blocks are signed and must keep their position, so all blocks are returned."""
    blocks = list(stream.parts.values())
    return blocks if any(block["type"] in _THINKING for block in blocks) else []


def read_event(event: Json, stream: StreamState) -> None:
    match event.get("type"):
        case "content_block_delta":
            _extend_block(event.get("index"), event.get("delta") or {}, stream)
        case "content_block_start":
            _start_block(event.get("index"), event.get("content_block") or {}, stream)
        case "message_start":
            # The prompt has been read, and may be billed. The output count here is a placeholder.
            stream.started = True
            _update_usage({"output_tokens": 0} | (at(event, "message", "usage") or {}), stream)
            stream.opening_usage, stream.usage = stream.usage, None
            stream.counts["output_tokens"] = None
        case "content_block_stop":
            stream.reasoning = False
        case "message_delta":
            _update_usage(event.get("usage") or {}, stream)
            if reason := at(event, "delta", "stop_reason"):
                stream.finish(reason)
                for name in ("category", "explanation"):
                    if detail := at(event, "delta", "stop_details", name):
                        stream.raw_finish_reason += f", {detail}"
        case "error":
            raise ErrorResponse(event)


def _start_block(index: int | None, block: Json, stream: StreamState) -> None:
    stream.started = True
    kind = block.get("type")
    stream.reasoning = kind in _THINKING
    stream.outputs += kind != "text"
    if kind == "tool_use":
        id, name = str(block.get("id") or ""), str(block.get("name") or "")
        stream.calls.append(PartialToolCall(id, name, index, whole=block.get("input")))
        stream.parts[index] = {"type": kind}
    elif kind in _THINKING:
        stream.parts[index] = block
    elif kind == "text":
        stream.parts[index] = {"type": kind, "text": ""}
        _extend_block(index, block, stream)


def _extend_block(index: int | None, delta: Json, stream: StreamState) -> None:
    part = stream.parts.get(index, {})
    if (text := delta.get("text")) and part.get("type") in _THINKING:
        stream.extend(part, "thinking", text)
    elif text:
        stream.add(text)
        part["text"] = part.get("text", "") + text
    for name in ("thinking", "signature"):
        if name in delta:
            stream.extend(part, name, delta[name])
    if (piece := delta.get("partial_json")) and part.get("type") == "tool_use":
        call = next(call for call in reversed(stream.calls) if call.position == index)
        call.pieces.append(stream.count(piece))


def _update_usage(totals: Json, stream: StreamState) -> None:
    counts = stream.counts
    counts.update((name, total) for name, total in totals.items() if total is not None)
    stream.tier = counts.get("inference_geo")
    stream.usage = parse_usage(
        counts.get("input_tokens"),
        counts.get("output_tokens"),
        cache_read=counts.get("cache_read_input_tokens"),
        cache_write=counts.get("cache_creation_input_tokens"),
        reasoning=at(counts, "output_tokens_details", "thinking_tokens"),
        inclusive=False,
    )
