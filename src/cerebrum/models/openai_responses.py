"""OpenAI's Responses protocol."""

from __future__ import annotations

from collections.abc import Iterable

from cerebrum.models.calls import ToolSpec
from cerebrum.models.entries import Provider
from cerebrum.models.tool_use import Draft, PastTurn
from cerebrum.models.wire import (
    Ending,
    Incoming,
    Json,
    Outgoing,
    Rejected,
    as_json,
    at,
    plausible_usage,
)

PATH = "/responses"

_ENDINGS: dict[str, Ending] = {
    "completed": "answered",
    "max_output_tokens": "reply_truncated",
    "content_filter": "refused",
}


def body(provider: Provider, outgoing: Outgoing) -> Json:
    history = [item for turn in outgoing.history for item in messages(provider, turn)]
    fields: Json = {
        "model": outgoing.model,
        "input": [{"role": "user", "content": outgoing.prompt}, *history],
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
    # Left to be strict, it would make every optional argument required.
    return {"type": "function", **spec.model_dump(), "strict": False}


def messages(provider: Provider, turn: PastTurn) -> list[Json]:
    items = [{"role": "assistant", "content": turn.text}] if turn.text and not turn.parts else []
    for part, c in turn.interleaved("function_call"):
        fields = {"call_id": c.id, "name": c.name, "arguments": as_json(c.arguments)} if c else {}
        items.append(part | fields)
    return items + [
        {"type": "function_call_output", "call_id": call.id, "output": call.marked_result}
        for call in turn.calls
    ]


def echo(incoming: Incoming) -> list[Json]:
    """Nothing is stored at the provider, so reasoning can go back only in its encrypted form."""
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
            incoming.calls.append(Draft())  # Filled in at the close.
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
    """Whether each call that was begun is whole. Gateways send items once or twice, either way."""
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
