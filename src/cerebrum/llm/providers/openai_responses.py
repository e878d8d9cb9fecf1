"""The adapter for OpenAI's Responses protocol."""

from collections.abc import Iterable

from cerebrum.catalog.entries import Provider, SchemaSupport
from cerebrum.llm.providers.base import (
    ErrorResponse,
    Json,
    PreparedRequest,
    StreamState,
    as_json,
    at,
    echoed_blocks,
    marked_text,
    parse_usage,
    user_content,
)
from cerebrum.llm.providers.tool_calls import PartialToolCall, distinct_calls
from cerebrum.payloads.messages import (
    AssistantMessage,
    MediaPart,
    Message,
    ToolMessage,
    ToolSpec,
    UserMessage,
)

PATH = "/responses"
SCHEMA_SUPPORT: SchemaSupport = "open"
SCHEMA_WITH_TOOLS = True
KEEPS_CALL_IDS = False


def encode_request(provider: Provider, prepared: PreparedRequest) -> Json:
    fields: Json = {
        "model": prepared.model,
        "input": [item for each in prepared.messages for item in encode_message(provider, each)],
        "max_output_tokens": prepared.max_output_tokens,
        "stream": True,
        "store": False,
    }
    # This protocol has no stop sequences.
    fields |= {name: value for name, value in prepared.sampling.items() if name != "stop"}
    if prepared.system:
        fields["instructions"] = prepared.system
    if prepared.tools:
        fields["tools"] = [encode_tool(spec) for spec in prepared.tools]
    if prepared.effort:
        fields["reasoning"] = {"effort": prepared.effort}
    if native := prepared.native:
        shape = {"name": "reply", "schema": native.schema, "strict": native.strict}
        fields["text"] = {"format": {"type": "json_schema", **shape}}
    return fields


def encode_tool(spec: ToolSpec) -> Json:
    # Strict mode, the default, would make every optional argument required.
    return {"type": "function", **spec.model_dump(), "strict": False}


def encode_message(provider: Provider, message: Message) -> list[Json]:
    match message:
        case UserMessage():
            return [{"role": "user", "content": user_content(message, "input_text", _encode_media)}]
        case AssistantMessage():
            return _assistant_items(message)
        case ToolMessage():
            return [
                {"type": "function_call_output", "call_id": r.call_id, "output": marked_text(r)}
                for r in message.parts
            ]


def _encode_media(part: MediaPart) -> Json:
    if part.is_pdf:
        return {"type": "input_file", "filename": part.name, "file_data": part.data_url}
    return {"type": "input_image", "image_url": part.data_url, "detail": "high"}


def _assistant_items(message: AssistantMessage) -> list[Json]:
    needs_text = message.text and not message.reasoning  # Reasoning blocks include the text.
    items = [{"role": "assistant", "content": message.text}] if needs_text else []
    for item, call in echoed_blocks(message, "function_call"):
        if call:
            item = item | {"call_id": call.id, "name": call.name, "arguments": call.arguments}
        items.append(item)
    return items


def blocks_to_echo(stream: StreamState) -> list[Json]:
    """The provider stores nothing, so reasoning can be sent back only in encrypted form."""
    items = list(stream.parts.values())
    reasoning = [item for item in items if item.get("type") == "reasoning"]
    if not reasoning or not all(item.get("encrypted_content") for item in reasoning):
        return []
    return [{name: item[name] for name in item if name != "arguments"} for item in items]


def read_event(event: Json, stream: StreamState) -> None:
    if event.get("type") in ("response.output_item.added", "response.output_item.done"):
        kind = at(event, "item", "type")
        stream.reasoning = kind == "reasoning" and event["type"].endswith("added")
        stream.outputs += kind != "message"
    stream.outputs += bool(event.get("delta"))
    match event.get("type"):
        case "response.output_text.delta":
            stream.add(event["delta"])
        case "response.output_item.added" if at(event, "item", "type") == "function_call":
            stream.started = True
            stream.calls.append(PartialToolCall())  # Filled in when the response closes.
        case "response.output_item.done" if event.get("item"):
            stream.count(as_json(event["item"]) if event["item"].get("type") != "message" else "")
            stream.parts[len(stream.parts)] = event["item"]
        case "response.refusal.delta" | "response.refusal.done":
            stream.started = stream.refusing = True
        case "response.completed" | "response.incomplete" | "response.failed" as kind:
            _finish(event["response"], kind.removeprefix("response."), stream)
        case "error":
            raise ErrorResponse(event)
        case "response.created" | "response.queued" | "response.in_progress" | "keepalive":
            pass
        case _:
            stream.started = True


def _finish(response: Json, status: str, stream: StreamState) -> None:
    usage = response.get("usage")
    stream.usage = parse_usage(
        at(usage, "input_tokens"),
        at(usage, "output_tokens"),
        cache_read=at(usage, "input_tokens_details", "cached_tokens"),
        cache_write=at(usage, "input_tokens_details", "cache_write_tokens"),
        reasoning=at(usage, "output_tokens_details", "reasoning_tokens"),
        inclusive=True,
    )
    stream.tier = response.get("service_tier")
    output = response.get("output") or []
    messages = [item for item in output if at(item, "type") != "reasoning"]
    parts = [part for item in messages for part in at(item, "content") or ()]
    stream.refusing |= any(at(part, "type") == "refusal" for part in parts)
    if not stream.text():  # some gateways send no deltas
        stream.add(_text(messages))
    # The model's remarks on what it is about to do are no part of its answer.
    final = [item for item in messages if at(item, "phase") != "commentary"]
    if len(final) < len(messages) and (answer := _text(final)):
        stream.replace_text(answer)
    if status == "completed":
        status = response.get("status") or status
    reason = at(response, "incomplete_details", "reason") or status
    if not _collect_calls(output, stream) and reason == "completed":
        reason = "a tool call was left unfinished"
    stream.finish(reason)
    if status == "failed" or response.get("error"):
        raise ErrorResponse(response.get("error"))


def _text(items: list[Json]) -> str:
    parts = (part for item in items for part in at(item, "content") or ())
    return "".join(part["text"] for part in parts if at(part, "type") == "output_text")


def _collect_calls(output: list[Json], stream: StreamState) -> bool:
    """Collect the calls, which gateways send once or twice. Return whether all are complete."""
    if len(_calls(output)) > len(_calls(stream.parts.values())):
        stream.parts = dict(enumerate(output))
    begun, items = len(stream.calls), _calls(stream.parts.values())
    stream.calls = []
    for key, item in list(stream.parts.items()):
        if at(item, "type") != "function_call":
            continue
        id, name = str(item.get("call_id") or ""), str(item.get("name") or "")
        call = PartialToolCall(id, name, len(stream.calls), whole=item.get("arguments"))
        if len(distinct_calls([*stream.calls, call])) > len(stream.calls):
            stream.calls.append(call)
        else:
            del stream.parts[key]
    return len(items) >= begun and all(item.get("status") != "incomplete" for item in items)


def _calls(items: Iterable[Json]) -> list[Json]:
    return [item for item in items if at(item, "type") == "function_call"]
