"""What each wire protocol's stream looks like, for the stand-in provider.

Like real streams, these hold events without output, reasoning in more than one field, and tool
calls in a different style on each turn.
"""

import json
from dataclasses import dataclass
from typing import Literal, get_args

CallStyle = Literal["pieces", "repeated", "cumulative", "renumbered", "unmarked"]
SERVER_ERROR = {"type": "server_error", "code": "server_error", "message": "The server fell over."}


@dataclass(frozen=True)
class Turn:
    """One answer, as it goes on the wire. `input` leaves out the cached tokens."""

    model: str
    pieces: list[str]
    number: int
    calls: list[tuple[str, str, str]]
    """Each one's id, name and arguments."""
    ending: str
    error: dict | None
    report_usage: bool
    input: int
    cache_read: int
    cache_write: int
    output: int
    reasoning: int
    call_style: CallStyle | None = None
    tier: str | None = None

    @property
    def prompt(self):
        return self.input + self.cache_read + self.cache_write


def seal(number):
    """Return the opaque token for a turn's reasoning, which must come back unchanged."""
    return f"sealed-{number}"


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _data(value):
    return f"data: {json.dumps(value)}\n\n"


def _event(kind, **fields):
    return f"event: {kind}\n" + _data({"type": kind, **fields})


def _openai_usage(turn, prompt, output):
    cached = {"cached_tokens": turn.cache_read, "cache_write_tokens": turn.cache_write}
    return {
        f"{prompt}_tokens": turn.prompt,
        f"{prompt}_tokens_details": cached,
        f"{output}_tokens": turn.output,
        f"{output}_tokens_details": {"reasoning_tokens": turn.reasoning},
        "total_tokens": turn.prompt + turn.output,
    }


def _call_fragments(style, index, id, name, arguments):
    first, second = _halves(arguments)
    opening = {"index": index, "id": id, "type": "function"}

    def named(text):
        return {"function": {"name": name, "arguments": text}}

    def piece(text, at=index):
        return {"index": at, "function": {"arguments": text}}

    return {
        "pieces": [opening | named(""), piece(first), piece(second)],
        "repeated": [opening | named(arguments)] * 2,
        "cumulative": [opening | named(""), piece(first), piece(arguments)],
        "renumbered": [opening | named(first), piece(second, index + 100) | {"id": id}],
        "unmarked": [{"index": index} | named(arguments)],
    }[style]


def _call_style(turn):
    """Arguments that are not an object are sent plainly, as a test wants them read as written."""
    if turn.call_style:
        return turn.call_style
    try:
        is_plain = all(isinstance(json.loads(arguments), dict) for *_, arguments in turn.calls)
    except (ValueError, RecursionError):
        is_plain = False
    styles = [style for style in get_args(CallStyle) if style != "unmarked"]  # Tests read the ids.
    return styles[turn.number % len(styles)] if is_plain else "pieces"


def chat(turn):
    head = {"id": "chat_1", "object": "chat.completion.chunk", "created": 1, "model": turn.model}
    head |= {"service_tier": turn.tier} if turn.tier else {}

    def chunk(delta, finish=None):
        return _data({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    # One part, as `hold_after` counts parts. Azure opens with a chunk of no choices.
    filtered = _data({"choices": [], "prompt_filter_results": []})
    yield ": PROCESSING\n\n" + filtered + chunk({"role": "assistant", "content": ""})
    if turn.reasoning:
        yield chunk({"content": None, "reasoning_content": "Let me think.", "reasoning": "Hm."})
    for piece in turn.pieces:
        yield chunk({"content": piece})
    for index, call in enumerate(turn.calls):
        for fragment in _call_fragments(_call_style(turn), index, *call):
            yield chunk({"tool_calls": [fragment]})
    stop = "tool_calls" if turn.calls else "stop"
    if turn.ending == "error":
        yield _data({"error": turn.error or SERVER_ERROR})
    if finish := {"stop": stop, "length": "length", "refusal": "content_filter"}.get(turn.ending):
        yield chunk({}, finish)
        if turn.report_usage:
            usage = _openai_usage(turn, "prompt", "completion")
            yield _data({**head, "choices": [], "usage": usage})
        yield "data: [DONE]\n\n"


def responses(turn):
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": turn.model}
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    kind, field = ("refusal", "refusal") if turn.ending == "refusal" else ("output_text", "text")
    yield _event("response.created", response={**head, "status": "in_progress", "output": []})
    items = []
    if turn.reasoning:
        yield _event("response.reasoning_summary_text.delta", delta="Let me think.", **place)
        thought = {"type": "reasoning", "id": f"rs_{turn.number}", "summary": []}
        items.append(thought | {"encrypted_content": seal(turn.number)})
        yield _event("response.output_item.done", output_index=0, item=items[-1])
    for piece in turn.pieces:
        yield _event(f"response.{kind}.delta", delta=piece, **place)
    content = [{"type": kind, field: "".join(turn.pieces)}]
    if turn.pieces or kind == "refusal" or not turn.calls:
        items.append({"type": "message", "id": "msg_1", "role": "assistant", "content": content})
        yield _event("response.output_item.done", output_index=len(items) - 1, item=items[-1])
    for id, name, arguments in turn.calls:
        item = {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name}
        at = {"output_index": len(items)}
        yield _event("response.output_item.added", item=item | {"arguments": ""}, **at)
        for half in _halves(arguments):
            yield _event("response.function_call_arguments.delta", delta=half, **at)
        items.append(item | {"arguments": arguments, "status": "completed"})
        yield _event("response.output_item.done", item=items[-1], **at)
    whole = {
        **head,
        "output": items,
        "service_tier": turn.tier or "default",
        "usage": _openai_usage(turn, "input", "output") if turn.report_usage else None,
    }
    if turn.ending == "error":
        failed = {**head, "status": "failed", "error": turn.error or SERVER_ERROR}
        yield _event("response.failed", response=failed)
    elif turn.ending == "length":
        cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        yield _event("response.incomplete", response=whole | cut)
    elif turn.ending in ("stop", "refusal"):
        yield _event("response.completed", response=whole | {"status": "completed"})


def messages(turn):
    def usage(**counts):
        return {"usage": counts} if turn.report_usage else {}

    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": turn.model}
    opening = usage(
        input_tokens=turn.input,
        cache_read_input_tokens=turn.cache_read or None,
        cache_creation_input_tokens=turn.cache_write or None,
        output_tokens=1,
        inference_geo=turn.tier or "not_available",
    )
    start = _event("message_start", message={**head, "content": [], "stop_reason": None, **opening})
    yield start + _event("ping")
    index = 0
    if turn.reasoning:
        thought = {"type": "thinking_delta", "thinking": "Let me think."}
        yield _event("content_block_start", index=0, content_block={"type": "thinking"})
        yield _event("content_block_delta", index=0, delta=thought)
        signature = {"type": "signature_delta", "signature": seal(turn.number)}
        yield _event("content_block_delta", index=0, delta=signature)
        yield _event("content_block_stop", index=0)
        index = 1
    yield _event("content_block_start", index=index, content_block={"type": "text", "text": ""})
    for piece in turn.pieces:
        yield _event(
            "content_block_delta", index=index, delta={"type": "text_delta", "text": piece}
        )
    for id, name, arguments in turn.calls:
        yield _event("content_block_stop", index=index)
        index += 1
        block = {"type": "tool_use", "id": id, "name": name, "input": {}}
        yield _event("content_block_start", index=index, content_block=block)
        for half in _halves(arguments):
            delta = {"type": "input_json_delta", "partial_json": half}
            yield _event("content_block_delta", index=index, delta=delta)
    if turn.ending == "error":
        yield _event("error", error=turn.error or {"type": "overloaded_error", "message": "Busy."})
    done = "tool_use" if turn.calls else "end_turn"
    if stop := {"stop": done, "length": "max_tokens", "refusal": "refusal"}.get(turn.ending):
        closing = usage(
            output_tokens=turn.output, output_tokens_details={"thinking_tokens": turn.reasoning}
        )
        yield _event("content_block_stop", index=index)
        yield _event("message_delta", delta={"stop_reason": stop}, **closing)
        yield _event("message_stop")


STREAMS = {"openai_chat": chat, "openai_responses": responses, "anthropic": messages}
