"""What each wire protocol's stream looks like, for the stand-in provider."""

import json
from dataclasses import dataclass

SERVER_ERROR = {"type": "server_error", "code": "server_error", "message": "The server fell over."}


@dataclass(frozen=True)
class Turn:
    """One answer, as it goes on the wire. `input` leaves out the cached tokens."""

    model: str
    pieces: list[str]
    ending: str
    error: dict | None
    report_usage: bool
    input: int
    cache_read: int
    cache_write: int
    output: int
    reasoning: int

    @property
    def prompt(self):
        return self.input + self.cache_read + self.cache_write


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


def chat(turn):
    head = {"id": "chat_1", "object": "chat.completion.chunk", "created": 1, "model": turn.model}

    def chunk(delta, finish=None):
        return _data({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    yield chunk({"role": "assistant", "content": ""})
    if turn.reasoning:
        yield chunk({"reasoning_content": "Let me think."})
    for piece in turn.pieces:
        yield chunk({"content": piece})
    if turn.ending == "error":
        yield _data({"error": turn.error or SERVER_ERROR})
    if finish := {"stop": "stop", "length": "length", "refusal": "content_filter"}.get(turn.ending):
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
    if turn.reasoning:
        yield _event("response.reasoning_summary_text.delta", delta="Let me think.", **place)
    for piece in turn.pieces:
        yield _event(f"response.{kind}.delta", delta=piece, **place)
    content = [{"type": kind, field: "".join(turn.pieces)}]
    whole = {
        **head,
        "output": [{"type": "message", "id": "msg_1", "role": "assistant", "content": content}],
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
    )
    yield _event("message_start", message={**head, "content": [], "stop_reason": None, **opening})
    index = 0
    if turn.reasoning:
        thought = {"type": "thinking_delta", "thinking": "Let me think."}
        yield _event("content_block_start", index=0, content_block={"type": "thinking"})
        yield _event("content_block_delta", index=0, delta=thought)
        yield _event("content_block_stop", index=0)
        index = 1
    yield _event("content_block_start", index=index, content_block={"type": "text", "text": ""})
    for piece in turn.pieces:
        yield _event(
            "content_block_delta", index=index, delta={"type": "text_delta", "text": piece}
        )
    if turn.ending == "error":
        yield _event("error", error=turn.error or {"type": "overloaded_error", "message": "Busy."})
    if stop := {"stop": "end_turn", "length": "max_tokens", "refusal": "refusal"}.get(turn.ending):
        closing = usage(
            output_tokens=turn.output, output_tokens_details={"thinking_tokens": turn.reasoning}
        )
        yield _event("content_block_stop", index=index)
        yield _event("message_delta", delta={"stop_reason": stop}, **closing)
        yield _event("message_stop")


STREAMS = {"openai_chat": chat, "openai_responses": responses, "anthropic": messages}
