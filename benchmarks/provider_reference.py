"""Reads a recorded response with the official SDKs' own accumulators, and none of our adapters.

The class of an error comes from its HTTP status, or from the stream's finish reason.
"""

import json
from dataclasses import dataclass, field

import anthropic
import httpx2
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

_ERROR_OF_STATUS = {401: "auth", 402: "billing", 403: "auth", 404: "model_not_found"}
_ERROR_OF_STATUS |= {413: "context_overflow", 429: "rate_limited"}
_ERROR_OF_FINISH = dict.fromkeys(("length", "max_tokens", "max_output_tokens"), "reply_truncated")
_ERROR_OF_FINISH |= dict.fromkeys(("content_filter", "refusal"), "refused")
_HELLO = [{"role": "user", "content": "hello"}]


@dataclass
class Reading:
    text: str = ""
    calls: list = field(default_factory=list)
    """Each one's id, name and parsed arguments."""
    usage: tuple | None = None
    """The tokens of the prompt, of its cached part, of the output, and of its reasoning."""
    error: str | None = None

    def __str__(self):
        shown = self.text if len(self.text) < 70 else f"{self.text[:40]}…{self.text[-25:]}"
        calls = [f"{name}({json.dumps(arguments)})" for _, name, arguments in self.calls]
        usage = self.usage and "{} in ({} cached), {} out ({} reasoning)".format(*self.usage)
        return f"text: {shown!r}  calls: {calls}  usage: {usage}  error: {self.error}"


def reference_reading(recording, url):
    read = {"anthropic": _messages, "openai_chat": _chat, "openai_responses": _responses}
    sdk = anthropic.Anthropic if recording["api"] == "anthropic" else openai.OpenAI
    http = httpx2.Client(trust_env=False)
    with sdk(api_key="none", base_url=url, http_client=http, max_retries=0) as client:
        try:
            reading, finish = read[recording["api"]](client, recording["body"])
        except (anthropic.APIError, openai.APIError) as error:
            return Reading(error=_class_of(error))
    if finish in _ERROR_OF_FINISH:
        return Reading(usage=reading.usage, error=_ERROR_OF_FINISH[finish])
    return reading


def _class_of(error):
    if getattr(error, "code", None) == "tool_use_failed":
        return "tool_call_rejected"
    status = getattr(error, "status_code", 200)
    return _ERROR_OF_STATUS.get(status, "bad_request" if 400 <= status < 500 else "unavailable")


def _messages(client, _):
    with client.messages.stream(model="m", max_tokens=1, messages=_HELLO) as stream:
        message = stream.get_final_message()
    usage, blocks = message.usage, message.content
    cached = usage.cache_read_input_tokens or 0
    prompt = usage.input_tokens + cached + (usage.cache_creation_input_tokens or 0)
    thinking = getattr(usage.output_tokens_details, "thinking_tokens", 0)
    text = "".join(block.text for block in blocks if block.type == "text")
    calls = [(block.id, block.name, block.input) for block in blocks if block.type == "tool_use"]
    return Reading(
        text, calls, (prompt, cached, usage.output_tokens, thinking)
    ), message.stop_reason


def _responses(client, _):
    events = client.responses.create(model="m", input="hello", stream=True)
    response = [event.response for event in events if hasattr(event, "response")][-1]
    calls = [
        (item.call_id, item.name, json.loads(item.arguments))
        for item in response.output
        if item.type == "function_call"
    ]
    usage = response.usage and _openai_usage(response.usage.to_dict(), "input", "output")
    finish = getattr(response.incomplete_details, "reason", None)
    return Reading(response.output_text, calls, usage), finish


def _chat(client, body):
    state, finish = ChatCompletionStreamState(), None
    try:
        for chunk in client.chat.completions.create(model="m", messages=_HELLO, stream=True):
            finish = next((c.finish_reason for c in chunk.choices if c.finish_reason), finish)
            state.handle_chunk(chunk)
    except openai.APIError:
        if finish not in _ERROR_OF_FINISH:
            raise
    # From the body itself, as the SDK drops a chunk that also holds an error.
    chunks = [json.loads(line[5:]) for line in body.split("\n") if line.startswith("data: {")]
    counts = [chunk["usage"] for chunk in chunks if chunk.get("usage")]
    usage = _openai_usage(counts[-1], "prompt", "completion") if counts else None
    message = state.current_completion_snapshot.choices[0].message
    calls = [
        (call.id, call.function.name, json.loads(call.function.arguments))
        for call in message.tool_calls or ()
    ]
    return Reading(message.content or "", calls, usage), finish


def _openai_usage(counts, prompt, output):
    cached = (counts.get(f"{prompt}_tokens_details") or {}).get("cached_tokens") or 0
    reasoning = (counts.get(f"{output}_tokens_details") or {}).get("reasoning_tokens") or 0
    written = counts[f"{output}_tokens"]
    return counts[f"{prompt}_tokens"], cached, written, min(reasoning, written)
