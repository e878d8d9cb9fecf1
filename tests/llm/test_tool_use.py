"""Calling tools, over each protocol. The stand-in refuses a malformed history."""

import json

import httpx2
import pytest

from cerebrum.catalog.pricing import Usage
from cerebrum.llm.input_bound import input_bound
from cerebrum.payloads.messages import AssistantMessage, ToolCall, ToolMessage, ToolResult, ToolSpec
from tests.support.models import Caller, make_request, model
from tests.support.provider import APIS, Answer, stream
from tests.support.provider_streams import seal

PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
CLOSED = PATH | {"additionalProperties": False}


def tool(name, parameters=PATH):
    return ToolSpec(name=name, description=f"Does {name}.", parameters=parameters)


TOOLS = [tool("read"), tool("docs.search")]


def with_results(turn, *texts, is_error=False):
    """Return the turn and its results, after a round trip through JSON."""
    results = [ToolResult(text=text, is_error=is_error) for text in texts]
    return [
        type(m).model_validate_json(m.model_dump_json()) for m in (turn, ToolMessage(parts=results))
    ]


def parsed_calls(turn):
    return [(call.name, json.loads(call.arguments)) for call in turn.tool_calls]


def chat_stream(*deltas, finish="stop"):
    choices = [{"delta": delta} for delta in deltas] + [{"finish_reason": finish}]
    return stream(*({"choices": [choice]} for choice in choices))


def fragment(name=None, arguments=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


@pytest.mark.parametrize("reasoning", [0, 9])
async def test_a_loop_runs_to_its_answer(caller, server, reasoning):
    both = [("read", {"path": "é"}), ("docs__search", {"path": "b"})]
    server.on(
        "",
        Answer("Looking.", calls=both, reasoning=reasoning),
        Answer(calls=[("docs.search", {})], reasoning=reasoning),
        "Done.",
    )
    first = await caller.ask(tools=TOOLS)
    assert parsed_calls(first.message) == [("read", {"path": "é"}), ("docs.search", {"path": "b"})]
    assert (first.message.text, bool(first.message.reasoning)) == ("Looking.", bool(reasoning))
    history = [with_results(first.message, "one", "")]
    second = await caller.ask(tools=TOOLS, history=history)
    assert parsed_calls(second.message) == [("docs.search", {})]
    last = await caller.ask(tools=TOOLS, history=[*history, with_results(second.message, "three")])
    assert (last.message.text, last.message.tool_calls) == ("Done.", [])

    call = server.calls[-1]
    assert (call.prompt, call.tools, call.turn) == ("hello", ["read", "docs__search"], 3)
    assert call.results == ["one", "(no output)", "three"]
    sent = json.dumps(call.body)
    assert (sent.count("Looking."), sent.count("\\u00e9")) == (1, 1)
    thought = "Let me think." if caller.api == "openai_chat" else seal(2)
    assert (thought in sent) == bool(reasoning)


@pytest.mark.parametrize("ending", ["length", "refusal", "cut", "drop", "error"])
async def test_an_unfinished_reply_is_no_turn(caller, server, ending):
    server.on("", Answer(calls=[("read", {"path": "a"})], ending=ending))
    faults = {"length": "reply_truncated", "refusal": "refused", "error": "unavailable"}
    assert (await caller.failure(tools=TOOLS)).fault == faults.get(ending, "stream_cut")


async def test_a_call_to_a_tool_when_none_was_offered_is_no_answer(caller, server):
    server.on("", Answer("Here.", calls=[("read", {})], input_tokens=7, output_tokens=3))
    error = await caller.failure()
    assert (error.fault, error.usage) == ("stream_cut", Usage(input=7, output=3))


async def test_whatever_a_model_writes_is_storable_and_can_go_back(caller, server):
    written = ["", '{"path": ', "[1]", '{"a": NaN}', '{"a": "\\ud83d \x00 \udc00"}', "[" * 5000]
    calls = [("no such tool!\x00", arguments) for arguments in written]
    server.on("", Answer("a\x00\ud83d", calls=calls, reasoning=1), "ok")
    turn = (await caller.ask(tools=TOOLS, max_output_tokens=9999)).message
    assert [call.arguments for call in turn.tool_calls[:3]] == ["{}", '{"path": ', "[1]"]
    assert "\\u0000" not in turn.model_dump_json()
    await caller.ask(tools=TOOLS, history=[with_results(turn, *["bad\x00"] * 6, is_error=True)])
    marked = "bad\ufffd" if caller.api == "anthropic" else "Error: bad\ufffd"
    assert server.calls[1].results == [marked] * 6


async def test_a_scripted_history_is_taken(caller, server):
    turn = AssistantMessage.of(" ", [ToolCall(id="a:1", name="docs.search", arguments="{}")])
    await caller.ask(tools=TOOLS, history=[with_results(turn, "one"), with_results(turn, "two")])
    assert (server.calls[0].results, server.calls[0].turn) == (["one", "two"], 3)


async def test_any_names_and_schemas_are_made_legal_and_told_apart(caller, server):
    names = ["a.b", "a__b", "a/b", "a b", "9.é", "x" * 70 + "1", "x" * 70 + "2"]
    tools = [tool(name, {"anyOf": [PATH]}) for name in names]
    server.on("", lambda call: Answer(calls=[(name, {}) for name in call.tools]))
    assert [call.name for call in (await caller.ask(tools=tools)).message.tool_calls] == names
    assert server.calls[0].tools[1] == "a__b"


async def test_a_reply_schema_leaves_the_model_free_to_call_tools(caller, server):
    caller.model = model(features=["json_schema", "tools"])
    await caller.ask(tools=TOOLS, reply_schema=CLOSED)
    (call,) = server.calls
    assert json.loads(call.system.splitlines()[-1]) == CLOSED
    assert call.body.keys().isdisjoint({"response_format", "text", "output_config"})


async def test_anthropic_and_openai_take_a_schema_beside_tools(models, server):
    for api, variable in [("anthropic", "ANTHROPIC"), ("openai_responses", "OPENAI")]:
        caller = Caller(models, api, server.url)
        caller.env[f"{variable}_BASE_URL"] = caller.entry.pop("base_url")
        caller.model = model(features=["json_schema", "tools"])
        await caller.ask(tools=TOOLS, reply_schema=CLOSED)
        body = server.calls[-1].body
        assert (body.get("text") or body["output_config"])["format"]["schema"] == CLOSED


@pytest.mark.parametrize("usage", [True, False])
async def test_the_input_bound_covers_tools_history_and_sealed_reasoning(caller, server, usage):
    server.on("", Answer(calls=[("read", {"path": "😀" * 999})], reasoning=50_000, usage=usage))
    fields = {"tools": [tool("read", PATH | {"title": "é" * 999})], "max_output_tokens": 60_000}
    history = [with_results((await caller.ask(**fields)).message, "ü" * 999)]
    bound = input_bound(
        caller.provider, caller.model, make_request(prompt="", history=history, **fields)
    )
    least = 50_000 + len("😀éü".encode()) * 999 + caller.provider.tool_framing_tokens
    assert least < bound < least + (2_000 if usage else 12_000)


async def test_a_loop_is_cached_only_if_the_catalog_prices_that(models, server):
    caller = Caller(models, "anthropic", server.url)
    await caller.ask(tools=TOOLS)
    caller.model = model(price={"input": 1, "output": 2, "cache_write": 1.25})
    await caller.ask()
    await caller.ask(tools=TOOLS)
    assert ["cache_control" in call.body for call in server.calls] == [False, False, True]


A, B = '{"path": "a"}', '{"path": "b"}'
DIALECTS = {
    "no ids or indexes": [fragment("read", A), fragment("read", B)],
    "bare fragments": [
        *(fragment("read", ""), fragment(None, A[:4]), fragment(None, A[4:])),
        *(fragment("read", ""), fragment(None, B)),
    ],
    "one index": [fragment("read", A, index=0, id="x"), fragment("read", B, index=0, id="y")],
    "one id": [fragment("read", A, index=0, id="x"), fragment("read", B, index=1, id="x")],
    "empty ids": [fragment("read", A, index=0, id=""), fragment("read", B, index=0, id="")],
    "objects": [fragment("read", json.loads(A), id=1), fragment("read", json.loads(B), id=2)],
    "interleaved": [
        *(fragment("read", A[:4], index=0), fragment("read", B[:4], index=1)),
        *(fragment(None, A[4:], index=0), fragment(None, B[4:], index=1)),
    ],
    "repeated names": [
        *(fragment("read", A[:4], id="x"), fragment("read", B, id="y")),
        *(fragment("read", A[4:], id="x"), fragment("read", "", id="y")),
    ],
}


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_each_vendors_way_of_streaming_calls_is_read(chat, server, dialect):
    server.on("", chat_stream(*DIALECTS[dialect]))
    turn = (await chat.ask(tools=TOOLS)).message
    assert [(call.name, call.arguments) for call in turn.tool_calls] == [("read", A), ("read", B)]
    assert len({call.id for call in turn.tool_calls} - {""}) == 2


async def test_calls_that_are_announced_or_begun_and_never_finished_are_a_cut(chat, server):
    stop = {"choices": [{"delta": fragment("read", A), "finish_reason": "tool_calls"}]}
    begun = {"type": "response.output_item.added", "item": {"type": "function_call"}}
    server.on(
        "",
        chat_stream({"content": "Reading."}, finish="tool_calls"),
        stream(stop, {"choices": [{"delta": fragment("read", B[:4])}]}),
        stream(begun, {"type": "response.completed", "response": {"output": []}}),
    )
    for api in ("openai_chat", "openai_chat", "openai_responses"):
        chat.entry["api"] = api
        assert (await chat.failure(tools=TOOLS)).fault == "stream_cut"


async def test_calls_that_come_only_in_the_closing_event_are_read(chat, server):
    chat.entry["api"] = "openai_responses"
    call = {"type": "function_call", "id": "fc", "call_id": "c", "name": "read", "arguments": A}
    output = [{"type": "reasoning", "id": "rs"}, call]
    server.on("", stream({"type": "response.completed", "response": {"output": output}}))
    turn = (await chat.ask(tools=TOOLS)).message
    assert turn == AssistantMessage.of("", [ToolCall(id="c", name="read", arguments=A)])


async def test_signatures_and_reasoning_details_go_back_or_else_the_defaults(chat, server):
    signed = {"google": {"thought_signature": "abc"}}
    detail = {"type": "reasoning.text", "index": 0}
    pieces = [{"text": "Hm", "signature": None}, {"text": "m."}, {"signature": "s"}]
    deltas = [{"reasoning_details": [detail | piece]} for piece in pieces]
    server.on(
        "", chat_stream(*deltas, fragment("read", A, extra_content=signed), fragment("read", B))
    )
    chat.entry |= {
        "turn_defaults": {"reasoning_content": ""},
        "call_defaults": {"extra_content": 0},
    }
    turn = (await chat.ask(tools=TOOLS)).message
    scripted = AssistantMessage.of(turn.text, turn.tool_calls)
    await chat.ask(
        tools=TOOLS, history=[with_results(turn, "1", "2"), with_results(scripted, "1", "2")]
    )
    real, bare = (m for m in server.calls[1].body["messages"] if m["role"] == "assistant")
    assert real["reasoning_details"] == [detail | {"text": "Hmm.", "signature": "s"}]
    assert [call.get("extra_content") for call in real["tool_calls"]] == [signed, None]
    assert [call.get("extra_content") for call in bare["tool_calls"]] == [0, None]
    assert bare["reasoning_content"] == ""


@pytest.mark.parametrize("lost", [-1, 1], ids=["the result", "the call"])
async def test_the_stand_in_refuses_a_history_with_a_gap(caller, server, lost):
    turn = AssistantMessage.of("", [ToolCall(id="a", name="read", arguments="{}")])
    await caller.ask(tools=TOOLS, history=[with_results(turn, "one")])
    body = server.calls[0].body
    del (body.get("messages") or body["input"])[lost]
    path = next(path for path, api in APIS.items() if api == caller.api)
    assert httpx2.post(server.url + path, json=body, trust_env=False).status_code == 400
