"""The Chat Completions protocol, as OpenAI and the vendors that copy it speak it."""

from __future__ import annotations

from itertools import chain, repeat

from cerebrum.models.calls import ToolSpec, Usage
from cerebrum.models.entries import Provider
from cerebrum.models.tool_use import Draft, PastTurn, as_object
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

PATH = "/chat/completions"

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
    history = [message for turn in outgoing.history for message in messages(provider, turn)]
    fields: Json = {
        "model": outgoing.model,
        "messages": [*system, {"role": "user", "content": outgoing.prompt}, *history],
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


def messages(provider: Provider, turn: PastTurn) -> list[Json]:
    fields, *extras = turn.parts or [{}]
    if not any(extras):
        extras = [provider.call_defaults]
    calls = [
        extra
        | {"id": call.id, "type": "function"}
        | {"function": {"name": call.name, "arguments": as_json(call.arguments)}}
        for call, extra in zip(turn.calls, chain(extras, repeat({})), strict=False)
    ]
    said = {"role": "assistant", "content": turn.text or None, "tool_calls": calls}
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": call.marked_result}
        for call in turn.calls
    ]
    return [provider.turn_defaults | fields | said, *results]


def echo(incoming: Incoming) -> list[Json]:
    """The message's own fields, then each call's."""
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
    # Some gateways follow a bad ending with a routine "stop".
    if (reason := choice.get("finish_reason")) and incoming.ending in (None, "answered"):
        incoming.end(_ENDINGS.get(reason.lower(), "stream_cut"), reason)


def _read_reasoning(delta: Json, incoming: Incoming) -> None:
    """DeepSeek and Zhipu want `reasoning_content` back, and OpenRouter `reasoning_details`."""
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
    if incoming.ending == "answered":  # It was not the end after all.
        incoming.ending = None


def _begins_another(last: Draft, new: Draft) -> bool:
    """Vendors leave out ids and indexes, give all calls the same one, or repeat the name."""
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
