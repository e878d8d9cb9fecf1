"""OpenAI's Responses protocol."""

from __future__ import annotations

from cerebrum.models.entries import Provider
from cerebrum.models.wire import Ending, Incoming, Json, Outgoing, Rejected, at, plausible_usage

PATH = "/responses"

_ENDINGS: dict[str, Ending] = {
    "completed": "answered",
    "max_output_tokens": "reply_truncated",
    "content_filter": "refused",
}


def body(provider: Provider, outgoing: Outgoing) -> Json:
    fields: Json = {
        "model": outgoing.model,
        "input": [{"role": "user", "content": outgoing.prompt}],
        "max_output_tokens": outgoing.max_output_tokens,
        "stream": True,
        "store": False,
    }
    if outgoing.system:
        fields["instructions"] = outgoing.system
    if outgoing.effort:
        fields["reasoning"] = {"effort": outgoing.effort}
    if native := outgoing.native:
        shape = {"name": "reply", "schema": native.schema, "strict": native.strict}
        fields["text"] = {"format": {"type": "json_schema", **shape}}
    return fields


def read(event: Json, incoming: Incoming) -> None:
    match event.get("type"):
        case "response.output_text.delta":
            incoming.add(event["delta"])
        case "response.refusal.delta" | "response.refusal.done":
            incoming.started = incoming.refusing = True
        case "response.completed" | "response.incomplete" | "response.failed" as kind:
            _close(event["response"], kind.removeprefix("response."), incoming)
        case "error":
            raise Rejected(event)
        case "response.created" | "response.queued" | "response.in_progress":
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
    incoming.end(_ENDINGS.get(reason, "stream_cut"), reason)
    if status == "failed" or response.get("error"):
        raise Rejected(response.get("error"))
