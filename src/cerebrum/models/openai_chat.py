"""The adapter for the Chat Completions protocol, of OpenAI and of compatible servers."""

from itertools import chain, repeat

from cerebrum.models.calls import AssistantMessage, Message, ToolMessage, ToolSpec, UserMessage
from cerebrum.models.entries import Provider, SchemaSupport
from cerebrum.models.pricing import Usage
from cerebrum.models.wire import (
    Draft,
    Ending,
    Incoming,
    Json,
    Outgoing,
    Rejected,
    as_json,
    as_object,
    at,
    marked_text,
    plausible_usage,
)

PATH = "/chat/completions"
SCHEMA_SUPPORT: SchemaSupport = "open"
SCHEMA_WITH_TOOLS = False
KEEPS_CALL_IDS = True  # Vendors may read meaning into their own ids, and some reuse them each turn.

_ENDINGS: dict[str, Ending] = {
    "stop": "answered",
    "eos": "answered",
    "end_turn": "answered",
    "tool_calls": "answered",
    "tool_use": "answered",
    "function_call": "answered",
    "length": "reply_truncated",
    "max_tokens": "reply_truncated",
    "content_filter": "refused",
    "sensitive": "refused",
    "model_context_window_exceeded": "context_overflow",
    "error": "unavailable",
    "network_error": "unavailable",
    "insufficient_system_resource": "unavailable",
}


def body(provider: Provider, outgoing: Outgoing) -> Json:
    system = [{"role": "system", "content": outgoing.system}] if outgoing.system else []
    messages = [m for each in outgoing.messages for m in encode_message(provider, each)]
    fields: Json = {
        "model": outgoing.model,
        "messages": [*system, *messages],
        provider.max_tokens_field: outgoing.max_output_tokens,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if outgoing.tools:
        fields["tools"] = [tool(spec) for spec in outgoing.tools]
    if outgoing.effort:
        fields["reasoning_effort"] = outgoing.effort
    if native := outgoing.native:
        shape = {"name": "reply", "schema": native.schema, "strict": native.strict}
        fields["response_format"] = {"type": "json_schema", "json_schema": shape}
    return fields


def tool(spec: ToolSpec) -> Json:
    return {"type": "function", "function": spec.model_dump()}


def encode_message(provider: Provider, message: Message) -> list[Json]:
    match message:
        case UserMessage():
            return [{"role": "user", "content": message.text}]
        case AssistantMessage():
            return [_assistant_message(provider, message)]
        case ToolMessage():
            return [
                {"role": "tool", "tool_call_id": result.call_id, "content": marked_text(result)}
                for result in message.parts
            ]


def _assistant_message(provider: Provider, message: AssistantMessage) -> Json:
    fields, *extras = message.reasoning.blocks if message.reasoning else [{}]
    if not any(extras):
        extras = [provider.call_defaults]
    calls = [
        extra
        | {"id": call.id, "type": "function"}
        | {"function": {"name": call.name, "arguments": call.arguments}}
        for call, extra in zip(message.tool_calls, chain(extras, repeat({})), strict=False)
    ]
    content = {"role": "assistant", "content": message.text or None, "tool_calls": calls}
    return provider.turn_defaults | fields | content


def echo(incoming: Incoming) -> list[Json]:
    """Return the message's extra fields, followed by those of each tool call."""
    parts = [incoming.parts.get("message", {}), *(call.extra for call in incoming.calls)]
    return parts if any(parts) else []


def read(event: Json, incoming: Incoming) -> None:
    try:
        for choice in event.get("choices") or ():
            _read_choice(choice, incoming)
    finally:  # An error may come with its usage.
        if usage := event.get("usage") or at(event, "x_groq", "usage"):
            incoming.usage = _usage(usage)


def _read_choice(choice: Json, incoming: Incoming) -> None:
    if choice.get("error"):
        raise Rejected(choice["error"])
    delta = choice.get("delta") or {}
    if any(value for name, value in delta.items() if name != "role"):
        incoming.started = True
        incoming.outputs += 1
        incoming.usage = None  # a running total, now out of date
    incoming.refusing |= bool(delta.get("refusal"))
    content = delta.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if at(part, "type") == "text")
    incoming.add(content)
    _read_reasoning(delta, incoming)
    for fragment in delta.get("tool_calls") or ():
        _read_call(fragment, incoming)
    # Some gateways send a routine "stop" after a finish reason that is an error.
    if (reason := choice.get("finish_reason")) and incoming.ending in (None, "answered"):
        incoming.end(_ENDINGS.get(reason.lower(), "stream_cut"), reason)


def _read_reasoning(delta: Json, incoming: Incoming) -> None:
    """Keep `reasoning_content` (DeepSeek, Zhipu) and `reasoning_details` (OpenRouter)."""
    message = incoming.parts.setdefault("message", {})
    if isinstance(delta.get("reasoning_content"), str):
        incoming.extend(message, "reasoning_content", delta["reasoning_content"])
    if extra := delta.get("extra_content"):
        message["extra_content"] = extra
    for piece in delta.get("reasoning_details") or ():
        details = message.setdefault("reasoning_details", [])
        last = details[-1] if details else {}
        same = all(last.get(name) == piece.get(name) for name in ("type", "index"))
        if not (details and same) or last.get("signature") or "data" in piece:
            details.append(last := {})
        for name, value in piece.items():
            if name in ("text", "summary", "data"):
                incoming.extend(last, name, value)
            elif not last.get(name):
                last[name] = value


def _read_call(fragment: Json, incoming: Incoming) -> None:
    id, position = str(fragment.get("id") or ""), fragment.get("index")
    name, arguments = at(fragment, "function", "name") or "", at(fragment, "function", "arguments")
    piece = arguments if isinstance(arguments, str) else as_json(arguments) if arguments else ""
    near = [call for call in incoming.calls if position in (None, call.position)]
    near = [call for call in near if id and call.id == id] or near
    draft = near[-1] if near else None
    if draft is None or _begins_another(draft, Draft(id, name, position, [piece])):
        incoming.calls.append(draft := Draft(position=position))
    draft.id, draft.name = draft.id or id, draft.name or incoming.counted(name)
    draft.pieces.append(incoming.counted(piece))
    if extra := fragment.get("extra_content"):
        draft.extra["extra_content"] = extra
    if incoming.ending == "answered":  # The finish reason came too early.
        incoming.ending = None


def _begins_another(last: Draft, new: Draft) -> bool:
    """Whether `new` starts another call. Vendors omit or reuse ids and indexes, or repeat names."""
    if not (new.name and last.name):
        return False
    if new.name != last.name or (new.id and last.id and new.id != last.id):
        return True
    unmarked = not new.id and new.position is None
    if not (unmarked or new.pieces[0].lstrip().startswith("{")):
        return False
    return as_object("".join(last.pieces)) is not None


def _usage(counts: Json) -> Usage | None:
    usage = plausible_usage(
        counts.get("prompt_tokens"),
        counts.get("completion_tokens"),
        cache_read=at(counts, "prompt_tokens_details", "cached_tokens")
        or counts.get("prompt_cache_hit_tokens"),
        cache_write=at(counts, "prompt_tokens_details", "cache_write_tokens"),
        reasoning=at(counts, "completion_tokens_details", "reasoning_tokens"),
        inclusive=True,
    )
    total = counts.get("total_tokens")
    if usage is None or not isinstance(total, int) or total <= usage.total:
        return usage
    # Some vendors bill reasoning as output, yet count it only in the total.
    unlisted = total - usage.total
    return usage.model_copy(update={"output": usage.output + unlisted, "reasoning": unlisted})
