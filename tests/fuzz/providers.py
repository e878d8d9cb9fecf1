"""What model providers send: streams in each protocol, errors, tool calls and reasoning tags."""

import asyncio
import json
from functools import partial
from itertools import pairwise
from typing import get_args

import httpx2

from cerebrum.catalog.entries import Provider
from cerebrum.llm import sdks
from cerebrum.llm.client import ModelCall
from cerebrum.llm.live_text import AnswerStream
from cerebrum.llm.provider_client import ProviderClient
from cerebrum.llm.providers.base import ErrorResponse
from cerebrum.llm.providers.tool_calls import as_object
from cerebrum.payloads.messages import AssistantMessage, ToolMessage, ToolResult, ToolSpec
from cerebrum.payloads.provider_errors import ProviderError
from cerebrum.util.text import storable
from cerebrum.util.values import clean
from tests.fuzz.harness import JSON_WORDS, ODD_CHARACTERS, Harness, rejected, text_of, value_of
from tests.support.models import make_request, model
from tests.support.provider_streams import STREAMS, CallStyle, Turn

_MODEL = model()
_TOOLS = [ToolSpec(name="read", description="Read.", parameters={"type": "object"})]
_REQUEST = httpx2.Request("POST", "http://provider.invalid/v1")
_MAX_TOKENS = 10**10


class _OfflineClient(ProviderClient):
    """Gets one response from memory, and opens no connection."""

    def __init__(self, body, status=200):
        super().__init__()
        self._body, self._status = body, status

    async def _client(self, endpoint):
        return self

    async def stream(self, path, body, on_event):
        json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
        if self._status != 200:
            raise ErrorResponse(self._body, self._status)
        response = httpx2.Response(200, content=self._body, request=_REQUEST)
        await sdks._read_events(response, on_event)


def complete(api, body, status=200, history=()):
    """Return the reply to a call that gets this response, or its ProviderError."""
    provider = Provider(api=api, base_url="http://provider.invalid/v1")
    request, shown = make_request(history=history, tools=_TOOLS), []
    call = ModelCall(provider, _MODEL, request, {}, shown.append)
    try:
        outcome = asyncio.run(_OfflineClient(body, status).complete(call))
    except ProviderError as error:
        outcome = error
    assert all(storable(piece) == piece for piece in shown)
    if usage := outcome.usage:
        counts = (usage.input, usage.cache_read, usage.cache_write, usage.output, usage.reasoning)
        assert all(0 <= count <= _MAX_TOKENS for count in counts)
    return outcome


def wire(events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


def stream(api, data):
    """The input is a JSON list of events, or else the bytes of the response."""
    events = value_of(data)
    return _check_outcome(api, complete(api, wire(events) if isinstance(events, list) else data))


def error_response(data):
    """The input is the body, which is tried under several statuses."""
    body = value_of(data)
    for status in (400, 429, 500):
        _check_outcome("openai_chat", complete("openai_chat", body, status))
    return isinstance(body, dict)


def _check_outcome(api, outcome):
    """An error can be stored. A reply can be stored, and sent back on the next turn."""
    if isinstance(outcome, ProviderError):
        assert storable(outcome.cut_text) == outcome.cut_text
        assert outcome.retry_after_s is None or outcome.retry_after_s >= 0
        assert outcome.fitting_cap is None or 0 < outcome.fitting_cap < 1000
        return rejected(outcome.message)
    message = outcome.message
    assert AssistantMessage.model_validate(clean(message.model_dump())) == message
    assert len({call.id for call in message.tool_calls}) == len(message.tool_calls)
    if message.tool_calls:
        results = ToolMessage(parts=[ToolResult(text="ok") for _ in message.tool_calls])
        following = complete(api, b"", history=[(message, results)])
        assert "the stream closed early" in following.message
    return True


def tool_calls(data):
    """The input is a call's arguments. An object arrives the same in every style of streaming."""
    text = text_of(data)
    expected = as_object(text)
    ways = [("openai_chat", style) for style in get_args(CallStyle)]
    for api, style in [*ways, ("openai_responses", None), ("anthropic", None)]:
        calls = [("c1", "read", text), ("c2", "read", '{"path": "b"}')]
        outcome = complete(api, "".join(STREAMS[api](_turn(calls, style=style))).encode())
        _check_outcome(api, outcome)
        if expected is not None:
            found = [as_object(call.arguments) for call in outcome.message.tool_calls]
            assert found == [expected, {"path": "b"}], (api, style)
    return expected is not None


def live_text(data):
    """What is shown is the end of the reply, however it is cut into pieces."""
    text, results = text_of(data), set()
    for size in (1, 3, len(text) + 1):
        answer = AnswerStream((shown := []).append)
        for start, end in pairwise(range(0, len(text) + size, size)):
            answer.write(text[start:end])
        answer.close()
        results.add("".join(shown))
    (result,) = results
    assert text.endswith(result)
    return result not in ("", text)


def _turn(calls, ending="stop", style=None):
    counts = {"input": 9, "cache_read": 2, "cache_write": 1, "output": 7, "reasoning": 3}
    return Turn("small", ["Hi ", "é"], 1, calls, ending, None, True, **counts, call_style=style)


def _stream_harness(api, *words):
    turns = [_turn([("c1", "read", '{"path": "a"}')], end) for end in ("stop", "length", "error")]
    wires = ["".join(STREAMS[api](turn)) for turn in turns]
    events = ([line[6:] for line in each.split("\n") if line[:7] == "data: {"] for each in wires)
    seeds = [f"[{', '.join(each)}]" for each in events]
    return Harness(partial(stream, api), [*seeds, wires[0]], [*words, *JSON_WORDS], structured=True)


HARNESSES = {
    "chat_streams": _stream_harness(
        "openai_chat",
        *("function_call", "refusal", "reasoning_details", "extra_content", "native_finish_reason"),
        *("malformed_function_call", "x_groq", "text", "data", "signature", "error", "length"),
    ),
    "responses_streams": _stream_harness(
        "openai_responses",
        *("phase", "commentary", "refusal", "incomplete", "response.refusal.delta", "error"),
    ),
    "anthropic_streams": _stream_harness(
        "anthropic", "redacted_thinking", "stop_details", "category", "refusal", "tool_use", "error"
    ),
    "provider_errors": Harness(
        error_response,
        [
            '{"error": {"code": "tool_use_failed", "failed_generation": "<function=read>{}"}}',
            '{"error": {"code": "tool_use_failed", "failed_generation": "{\\"name\\": \\"a\\"}"}}',
            '{"error": {"message": "maximum context length is 900. You requested 1,200 tokens"}}',
            '{"error": {"details": [{"retryDelay": "2s"}], "metadata": {"raw": "{\\"a\\": 1}"}}}',
        ],
        ["n_ctx", "n_prompt_tokens", "headers", "X-RateLimit-Reset", "detail", *JSON_WORDS],
        structured=True,
    ),
    "tool_calls": Harness(
        tool_calls,
        ['{"path": {"path": "a"}, "n": [1, "}"]}', '```json\n"{\\"a\\": 1}"\n```', "{}{}"],
        [*JSON_WORDS, *ODD_CHARACTERS],
    ),
    "live_text": Harness(
        live_text,
        [" <think>a</think>\n<THINKING>b</thinking> Yes <think>"],
        ["[think]", "[/think]", "<seed:think>", "</seed:think>", "<thought>", *ODD_CHARACTERS],
    ),
}
