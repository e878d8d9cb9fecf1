"""The adapter for OpenAI's Responses protocol."""

from collections.abc import Iterable

from cerebrum.models.calls import AssistantMessage, Message, ToolMessage, ToolSpec, UserMessage
from cerebrum.models.entries import Provider, SchemaSupport
from cerebrum.models.wire import (
    Draft,
    Ending,
    Incoming,
    Json,
    Outgoing,
    Rejected,
    as_json,
    at,
    marked_text,
    plausible_usage,
    replay_blocks,
)

PATH = "/responses"
SCHEMA_SUPPORT: SchemaSupport = "open"
SCHEMA_WITH_TOOLS = True
KEEPS_CALL_IDS = False

_ENDINGS: dict[str, Ending] = {
    "completed": "answered",
    "max_output_tokens": "reply_truncated",
    "content_filter": "refused",
}


def body(provider: Provider, outgoing: Outgoing) -> Json:
    fields: Json = {
        "model": outgoing.model,
        "input": [item for each in outgoing.messages for item in encode_message(provider, each)],
        "max_output_tokens": outgoing.max_output_tokens,
        "stream": True,
        "store": False,
    }
    if outgoing.system:
        fields["instructions"] = outgoing.system
    if outgoing.tools:
        fields["tools"] = [tool(spec) for spec in outgoing.tools]
    if outgoing.effort:
        fields["reasoning"] = {"effort": outgoing.effort}
    if native := outgoing.native:
        shape = {"name": "reply", "schema": native.schema, "strict": native.strict}
        fields["text"] = {"format": {"type": "json_schema", **shape}}
    return fields


def tool(spec: ToolSpec) -> Json:
    # Strict mode, the default, would make every optional argument required.
    return {"type": "function", **spec.model_dump(), "strict": False}


def encode_message(provider: Provider, message: Message) -> list[Json]:
    match message:
        case UserMessage():
            return [{"role": "user", "content": message.text}]
        case AssistantMessage():
            return _assistant_items(message)
        case ToolMessage():
            return [
                {"type": "function_call_output", "call_id": r.call_id, "output": marked_text(r)}
                for r in message.parts
            ]


def _assistant_items(message: AssistantMessage) -> list[Json]:
    needs_text = message.text and not message.reasoning  # Reasoning blocks include the text.
    items = [{"role": "assistant", "content": message.text}] if needs_text else []
    for item, call in replay_blocks(message, "function_call"):
        if call:
            item = item | {"call_id": call.id, "name": call.name, "arguments": call.arguments}
        items.append(item)
    return items


def echo(incoming: Incoming) -> list[Json]:
    """The provider stores nothing, so reasoning can be sent back only in encrypted form."""
    items = list(incoming.parts.values())
    reasoning = [item for item in items if item.get("type") == "reasoning"]
    if not reasoning or not all(item.get("encrypted_content") for item in reasoning):
        return []
    return [{name: item[name] for name in item if name != "arguments"} for item in items]


def read(event: Json, incoming: Incoming) -> None:
    if event.get("type") in ("response.output_item.added", "response.output_item.done"):
        kind = at(event, "item", "type")
        incoming.reasoning = kind == "reasoning" and event["type"].endswith("added")
        incoming.outputs += kind != "message"
    incoming.outputs += bool(event.get("delta"))
    match event.get("type"):
        case "response.output_text.delta":
            incoming.add(event["delta"])
        case "response.output_item.added" if at(event, "item", "type") == "function_call":
            incoming.started = True
            incoming.calls.append(Draft())  # Filled in when the response closes.
        case "response.output_item.done" if event.get("item"):
            incoming.counted(
                as_json(event["item"]) if event["item"].get("type") != "message" else ""
            )
            incoming.parts[len(incoming.parts)] = event["item"]
        case "response.refusal.delta" | "response.refusal.done":
            incoming.started = incoming.refusing = True
        case "response.completed" | "response.incomplete" | "response.failed" as kind:
            _close(event["response"], kind.removeprefix("response."), incoming)
        case "error":
            raise Rejected(event)
        case "response.created" | "response.queued" | "response.in_progress" | "keepalive":
            pass
        case _:
            incoming.started = True


def _close(response: Json, status: str, incoming: Incoming) -> None:
    usage = response.get("usage")
    incoming.usage = plausible_usage(
        at(usage, "input_tokens"),
        at(usage, "output_tokens"),
        cache_read=at(usage, "input_tokens_details", "cached_tokens"),
        cache_write=at(usage, "input_tokens_details", "cache_write_tokens"),
        reasoning=at(usage, "output_tokens_details", "reasoning_tokens"),
        inclusive=True,
    )
    parts = [part for item in response.get("output") or () for part in at(item, "content") or ()]
    incoming.refusing |= any(at(part, "type") == "refusal" for part in parts)
    if not incoming.text():  # some gateways send no deltas
        incoming.add("".join(p["text"] for p in parts if at(p, "type") == "output_text"))
    if status == "completed":
        status = response.get("status") or status
    reason = at(response, "incomplete_details", "reason") or status
    if not _take_calls(response.get("output") or [], incoming) and reason == "completed":
        reason = "a tool call was left unfinished"
    incoming.end(_ENDINGS.get(reason, "stream_cut"), reason)
    if status == "failed" or response.get("error"):
        raise Rejected(response.get("error"))


def _take_calls(output: list[Json], incoming: Incoming) -> bool:
    """Collect the calls, which gateways send once or twice. Return whether all are complete."""
    if len(_calls(output)) > len(_calls(incoming.parts.values())):
        incoming.parts = dict(enumerate(output))
    begun, items = len(incoming.calls), _calls(incoming.parts.values())
    incoming.calls = [
        Draft(item.get("call_id") or "", item.get("name") or "", whole=item.get("arguments"))
        for item in items
    ]
    return len(items) >= begun and all(item.get("status") != "incomplete" for item in items)


def _calls(items: Iterable[Json]) -> list[Json]:
    return [item for item in items if at(item, "type") == "function_call"]
