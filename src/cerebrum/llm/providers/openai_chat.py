"""The adapter for the Chat Completions protocol, of OpenAI and of compatible servers."""

from itertools import chain, repeat

from cerebrum.catalog.entries import Provider, SchemaSupport
from cerebrum.catalog.pricing import Usage
from cerebrum.llm.error_table import rule_for_finish
from cerebrum.llm.providers.base import (
    MAX_TOKENS,
    ErrorResponse,
    Json,
    PreparedRequest,
    StreamState,
    as_json,
    at,
    marked_text,
    parse_usage,
    user_content,
)
from cerebrum.llm.providers.tool_calls import CallFragment, add_fragment, distinct_calls
from cerebrum.payloads.messages import (
    AssistantMessage,
    MediaPart,
    Message,
    ToolMessage,
    ToolSpec,
    UserMessage,
)

PATH = "/chat/completions"
SCHEMA_SUPPORT: SchemaSupport = "open"
SCHEMA_WITH_TOOLS = False
KEEPS_CALL_IDS = True  # Vendors may read meaning into their own ids, and some reuse them each turn.

# OpenRouter may report these as a plain stop or error, with the real reason beside it.
_MASKED_OUTCOMES = ("refused", "tool_call_rejected", "reply_truncated", "context_overflow")


def encode_request(provider: Provider, prepared: PreparedRequest) -> Json:
    system = [{"role": "system", "content": prepared.system}] if prepared.system else []
    messages = [m for each in prepared.messages for m in encode_message(provider, each)]
    fields: Json = {
        "model": prepared.model,
        "messages": [*system, *messages],
        provider.max_tokens_field: prepared.max_output_tokens,
        "stream": True,
        "stream_options": {"include_usage": True},
        **prepared.sampling,
    }
    if prepared.tools:
        fields["tools"] = [encode_tool(spec) for spec in prepared.tools]
    if prepared.effort:
        fields["reasoning_effort"] = prepared.effort
    if native := prepared.native:
        shape = {"name": "reply", "schema": native.schema, "strict": native.strict}
        fields["response_format"] = {"type": "json_schema", "json_schema": shape}
    return fields


def encode_tool(spec: ToolSpec) -> Json:
    return {"type": "function", "function": spec.model_dump()}


def encode_message(provider: Provider, message: Message) -> list[Json]:
    match message:
        case UserMessage():
            return [{"role": "user", "content": user_content(message, "text", _encode_media)}]
        case AssistantMessage():
            return [_assistant_message(provider, message)]
        case ToolMessage():
            return [
                {"role": "tool", "tool_call_id": result.call_id, "content": marked_text(result)}
                for result in message.parts
            ]


def _encode_media(part: MediaPart) -> Json:
    if part.is_pdf:
        return {"type": "file", "file": {"filename": part.name, "file_data": part.data_url}}
    return {"type": "image_url", "image_url": {"url": part.data_url}}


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
    content: Json = {"role": "assistant", "content": message.text}
    if calls:  # OpenAI refuses an empty list.
        content |= {"content": message.text or None, "tool_calls": calls}
    return provider.turn_defaults | fields | content


def blocks_to_echo(stream: StreamState) -> list[Json]:
    """Return the message's extra fields, followed by those of each tool call."""
    parts = [stream.parts.get("message", {}), *(call.extra for call in stream.calls)]
    return parts if any(parts) else []


def read_event(event: Json, stream: StreamState) -> None:
    stream.tier = event.get("service_tier") or stream.tier
    try:
        for choice in event.get("choices") or ():
            _read_choice(choice, stream)
    finally:  # An error may come with its usage.
        if usage := event.get("usage") or at(event, "x_groq", "usage"):
            stream.usage = _read_usage(usage)


def _read_choice(choice: Json, stream: StreamState) -> None:
    if choice.get("error"):
        raise ErrorResponse(choice["error"])
    delta = choice.get("delta") or {}
    if any(value for name, value in delta.items() if name != "role"):
        stream.started = True
        stream.outputs += 1
        stream.usage = None  # a running total, now out of date
    stream.refusing |= bool(delta.get("refusal"))
    _read_content(delta, stream)
    _read_reasoning(delta, stream)
    for fragment in delta.get("tool_calls") or ():
        _read_call(fragment, stream)
    if (function := delta.get("function_call")) and not delta.get("tool_calls"):
        _read_call({"function": function}, stream)
    # Some gateways send a routine "stop" after a finish reason that is an error.
    if (reason := choice.get("finish_reason")) and stream.finish_reason in (None, "answered"):
        native = choice.get("native_finish_reason")
        is_masked = isinstance(native, str) and rule_for_finish(native).outcome in _MASKED_OUTCOMES
        stream.finish(str(native) if is_masked else reason)


def _read_content(delta: Json, stream: StreamState) -> None:
    """Add the content to the text, except for whatever is marked as reasoning."""
    content = delta.get("content") or ""
    is_thought = (
        at(delta, "extra_content", "google", "thought") or delta.get("channel") == "analysis"
    )
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, dict):
            is_text = part.get("type") in ("text", "output_text") and not part.get("thought")
            text = (part.get("text") or "") if is_text else as_json(part)
        else:
            is_text, text = True, part
        if is_text and not is_thought:
            # Gemini closes the tag around its thoughts in the first chunk of the answer.
            stream.add(text if stream.is_answering else text.removeprefix("</thought>"))
        else:
            stream.count(text)


def _read_reasoning(delta: Json, stream: StreamState) -> None:
    """Keep `reasoning_content` (DeepSeek, Zhipu) and `reasoning_details` (OpenRouter)."""
    message = stream.parts.setdefault("message", {})
    if isinstance(delta.get("reasoning_content"), str):
        stream.extend(message, "reasoning_content", delta["reasoning_content"])
    elif isinstance(delta.get("reasoning"), str):
        stream.count(delta["reasoning"])
    shown = delta.get("reasoning_content") or delta.get("reasoning")
    stream.showed_reasoning |= bool(shown) and "reasoning_details" not in delta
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
                stream.extend(last, name, value)
            elif not last.get(name):
                last[name] = value


def _read_call(fragment: Json, stream: StreamState) -> None:
    id, position = str(fragment.get("id") or ""), fragment.get("index")
    name, arguments = at(fragment, "function", "name") or "", at(fragment, "function", "arguments")
    piece = arguments if isinstance(arguments, str) else as_json(arguments) if arguments else ""
    if not (id or name or piece or fragment.get("extra_content")):
        return
    finished = _arguments(stream) if stream.finish_reason == "answered" else None
    call, new = add_fragment(stream.calls, CallFragment(id, name, position, piece))
    stream.count(new)
    if extra := fragment.get("extra_content"):
        call.extra["extra_content"] = extra
    if finished is not None and finished != _arguments(stream):
        stream.finish_reason = None  # It came too early, as this was more than a repeat.


def _arguments(stream: StreamState) -> list[str]:
    return [call.arguments for call in distinct_calls(stream.calls)]


def _read_usage(counts: Json) -> Usage | None:
    usage = parse_usage(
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
    if total > MAX_TOKENS:
        return None
    # Some vendors bill reasoning as output, yet count it only in the total.
    unlisted = total - usage.total
    return usage.model_copy(update={"output": usage.output + unlisted, "reasoning": unlisted})
