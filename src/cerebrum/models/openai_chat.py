"""The Chat Completions protocol, as OpenAI and the vendors that copy it speak it."""

from __future__ import annotations

from cerebrum.models.calls import Usage
from cerebrum.models.entries import Provider
from cerebrum.models.wire import Ending, Incoming, Json, Outgoing, Rejected, at, plausible_usage

PATH = "/chat/completions"

_ENDINGS: dict[str, Ending] = {
    "stop": "answered",
    "eos": "answered",
    "end_turn": "answered",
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
    fields: Json = {
        "model": outgoing.model,
        "messages": [*system, {"role": "user", "content": outgoing.prompt}],
        provider.max_tokens_field: outgoing.max_output_tokens,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if outgoing.effort:
        fields["reasoning_effort"] = outgoing.effort
    if native := outgoing.native:
        shape = {"name": "reply", "schema": native.schema, "strict": native.strict}
        fields["response_format"] = {"type": "json_schema", "json_schema": shape}
    return fields


def read(event: Json, incoming: Incoming) -> None:
    for choice in event.get("choices") or ():
        _read_choice(choice, incoming)
    if usage := event.get("usage") or at(event, "x_groq", "usage"):
        incoming.usage = _usage(usage)


def _read_choice(choice: Json, incoming: Incoming) -> None:
    if choice.get("error"):
        raise Rejected(choice["error"])
    delta = choice.get("delta") or {}
    if any(value for name, value in delta.items() if name != "role"):
        incoming.started = True
        incoming.usage = None  # a running total, now out of date
    incoming.refusing |= bool(delta.get("refusal"))
    content = delta.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if at(part, "type") == "text")
    incoming.add(content)
    # Some gateways follow a bad ending with a routine "stop".
    if (reason := choice.get("finish_reason")) and incoming.ending in (None, "answered"):
        incoming.end(_ENDINGS.get(reason.lower(), "stream_cut"), reason)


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
