"""Tool calls and reasoning, in the forms that compatible servers stream them in."""

import json
from typing import get_args

import pytest

from cerebrum import limits
from cerebrum.catalog.pricing import Usage
from cerebrum.llm.input_bound import input_bound
from tests.fuzz import providers
from tests.llm.test_tool_use import TOOLS, A, B, chat_stream, fragment, with_results
from tests.support.models import make_request, model
from tests.support.provider import Answer, stream
from tests.support.provider_refusals import error, rejected_tool_call
from tests.support.provider_streams import CallStyle

NESTED = '{"path": {"path": "a"}}'
X = {"id": "x", "index": 0}


def read(arguments, **fields):
    return fragment("read", arguments, **fields)


def more(arguments, **fields):
    return fragment(None, arguments, **fields)


STREAMED = {
    "twice": ([read(A, **X), read(A, **X)], [A]),
    "twice, renumbered": ([read(A, **X), read(A, id="x", index=1)], [A]),
    "twice, respaced": ([read(A, **X), read(A.replace(" ", ""), **X)], [A]),
    "twice, no id": ([read(A, index=0), read(A, index=0)], [A]),
    "both twice": ([read(A, **X), read(B, id="y", index=1)] * 2, [A, B]),
    "pieces twice": ([read("", **X), more(A[:4], index=0), more(A[4:], index=0)] * 2, [A]),
    "pieces, then whole": ([read(A[:4], **X), more(A[4:], index=0), read(A, **X)], [A]),
    "opening again": ([read(A, **X), read("", id="x", index=1)], [A]),
    "cumulative": ([read("", **X), *(more(A[:n], index=0) for n in (1, 4, 4, 99))], [A]),
    "cumulative, named": ([read(A[:n], **X) for n in (1, 4, 99)], [A]),
    "cumulative, unmarked": ([read(A[:n]) for n in (1, 4, 99)], [A]),
    "cumulative, renumbered": ([read(A[:n], id="x", index=n) for n in (1, 4, 99)], [A]),
    "an index a chunk": ([read("", **X), more(A[:4], index=1), more(A[4:], index=2)], [A]),
    "an id a chunk": ([read(A[:4], **X), read(A[4:], id="y", index=0)], [A]),
    "pieces all at 0": ([read(A, **X), read("", id="y", index=1), more(B, index=0)], [A, B]),
    "openings all at 0": ([read(A, **X), read("", id="y", index=0), more(B, index=1)], [A, B]),
    "reopened": (
        [read("", index=0), more(A, index=0), read("", index=0), more(B, index=0)],
        [A, B],
    ),
    "name in pieces": ([fragment("re", **X), fragment("ad", index=0), more(A, index=0)], [A]),
    "name last": ([more(A, **X), read("", index=0)], [A]),
    "placeholder first": ([read("{}", **X), more(A, index=0)], [A]),
    "placeholder, named": ([read("{}", **X), read(A, **X)], [A]),
    "empty fragment": ([read(A, **X), more("", index=1)], [A]),
    "function_call": ([{"function_call": {"name": "read", "arguments": A}}], [A]),
    "equal, own ids": ([read(A, **X), read(A, id="y", index=0)], [A, A]),
    "equal, own indexes": ([read(A, index=0), read(A, index=1)], [A, A]),
    "nested, not cumulative": ([read(NESTED[:9], **X), more(A, **X), more("}", **X)], [NESTED]),
}


@pytest.mark.parametrize("name", STREAMED)
async def test_calls_are_put_together(chat, server, name):
    deltas, expected = STREAMED[name]
    server.on("", chat_stream(*deltas))
    calls = (await chat.ask(tools=TOOLS)).message.tool_calls
    assert [(call.name, call.arguments) for call in calls] == [("read", a) for a in expected]
    assert len({call.id for call in calls}) == len(expected)


@pytest.mark.parametrize("style", get_args(CallStyle))
async def test_equal_calls_stay_apart_in_each_of_the_stand_ins_styles(chat, server, style):
    server.on("", Answer(calls=[("read", A), ("read", A), ("read", B)], call_style=style))
    calls = (await chat.ask(tools=TOOLS)).message.tool_calls
    assert [call.arguments for call in calls] == [A, A, B]


async def test_long_cumulative_arguments_count_once_against_the_size_limit(
    chat, server, monkeypatch
):
    monkeypatch.setattr(limits, "MAX_VALUE_BYTES", 10_000)
    text = json.dumps({"path": "a" * 5000})
    server.on("", chat_stream(*(read(text[:n], **X) for n in range(100, 5200, 100))))
    assert [call.arguments for call in (await chat.ask(tools=TOOLS)).message.tool_calls] == [text]


async def test_a_call_repeated_after_the_finish_reason_leaves_the_reply_whole(chat, server):
    choice = {"delta": read(A, **X)}
    server.on("", stream({"choices": [choice | {"finish_reason": "stop"}]}, {"choices": [choice]}))
    assert len((await chat.ask(tools=TOOLS)).message.tool_calls) == 1


async def test_an_item_that_is_closed_twice_is_one_call(chat, server):
    chat.entry["api"] = "openai_responses"
    item = {"type": "function_call", "call_id": "c", "name": "read", "arguments": A}
    done = {"type": "response.output_item.done", "item": item}
    server.on("", stream(done, done, {"type": "response.completed", "response": {}}))
    assert len((await chat.ask(tools=TOOLS)).message.tool_calls) == 1


async def test_only_arguments_that_plainly_mean_one_object_are_taken_so(caller, server):
    plain = [json.dumps(A), f"```json\n{A}\n```", f"```{A}```", f"{A}\n{A}", "{}" + A]
    empty = ["", " ", "null", '""', '"{}"']
    doubtful = [A + B, A[:-1], A + "}", "{'path': 'a'}", f"Here: {A}", f"[{A}]", '"a"']
    doubtful += ['{"a": 1}{"a": true}']
    server.on("", Answer(calls=[("read", text) for text in (*plain, *empty, *doubtful)]))
    calls = (await caller.ask(tools=TOOLS)).message.tool_calls
    assert [call.arguments for call in calls] == [A] * 5 + ["{}"] * 5 + doubtful


async def test_reasoning_in_any_field_or_block_is_not_text(chat, server):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Bergen?"}]}
    deltas = [
        {"reasoning": "Bergen?"},
        {"reasoning_content": "Bergen?"},
        {"reasoning_details": [{"type": "reasoning.text", "text": "Bergen?"}]},
        {"content": "Bergen?", "channel": "analysis"},
        {"content": "<thought>Bergen?", "extra_content": {"google": {"thought": True}}},
        {"content": "</thought>O"},
        {"content": [thinking, {"type": "text", "text": "s"}]},
        {"content": [{"type": "text", "text": "Bergen?", "thought": True}, "lo"]},
    ]
    server.on("", chat_stream(*deltas))
    assert (await chat.ask()).message.text == "".join(chat.streamed) == "Oslo"


async def test_reasoning_items_and_commentary_are_no_part_of_the_answer(chat, server):
    def item(text, **fields):
        return {"type": "message", "content": [{"type": "output_text", "text": text}]} | fields

    chat.entry["api"] = "openai_responses"
    output = [
        item("Bergen?", type="reasoning"),
        item("Checking.", phase="commentary"),
        item("Oslo"),
    ]
    server.on("", stream({"type": "response.completed", "response": {"output": output}}))
    assert (await chat.ask()).message.text == "Oslo"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\n<think>Bergen? <b>No</b></think>\n\nOslo", "Oslo"),
        ("<THINKING>a</Thinking> <think>b</think>Oslo <think>", "Oslo <think>"),
        ("<think>never closed", ""),
        (" <thing> is a tag", " <thing> is a tag"),
        ("<th", "<th"),
    ],
)
async def test_an_opening_block_of_reasoning_is_not_shown_live(chat, server, text, shown):
    for pieces in ([text], list(text)):
        chat.streamed.clear()
        server.on("", Answer(pieces=pieces))
        assert (await chat.ask()).message.text == text
        assert "".join(chat.streamed) == shown


@pytest.mark.parametrize("mid_stream", [False, True])
async def test_a_call_that_the_provider_rejects_is_a_turn_that_can_go_back(
    caller, server, mid_stream
):
    server.on("", rejected_tool_call("docs__search", {"q": 1}, mid_stream=mid_stream), "Done.")
    turn = (await caller.ask(tools=TOOLS)).message
    (call,) = turn.tool_calls
    assert (call.name, call.arguments) == ("docs.search", '{"q": 1}')
    assert "do not match its schema" in call.rejection
    history = [with_results(turn, call.rejection, is_error=True)]
    assert (await caller.ask(tools=TOOLS, history=history)).message.text == "Done."


async def test_a_rejected_call_is_charged_for_no_more_than_it_can_have_used(chat, server):
    chat.model = model(always_reasons=True)
    fields = {"tools": TOOLS, "max_output_tokens": 9000}
    shown = rejected_tool_call("read", {"q": "é" * 100}, mid_stream=True)
    hidden = Answer(ending="error", error_body=shown.error_body)
    server.on("", rejected_tool_call("read", {}), shown, hidden)
    assert (await chat.ask(**fields)).usage == Usage()
    usage = (await chat.ask(**fields)).usage
    assert usage.input == input_bound(chat.provider, chat.model, make_request(**fields))
    assert usage.is_bound and 600 < usage.output < 800
    assert (await chat.ask(**fields)).usage.output == 9000


@pytest.mark.parametrize(
    ("written", "name", "arguments", "is_quoted"),
    [
        (f"<function=read>{A}</function>", "read", A, False),
        (f"<function=read{A}></function>", "read", A, False),
        (f'<tool_call>[{{"name": "read", "parameters": {A}}}]</tool_call>', "read", A, False),
        ('{"name": "read", "arguments": {"path": ', "read", "{}", True),
        ("No call at all", "unknown_tool", "{}", True),
    ],
)
async def test_what_the_model_wrote_is_read_or_else_quoted(
    chat, server, written, name, arguments, is_quoted
):
    body = error(code="tool_use_failed", failed_generation=written)
    server.on("", Answer(status=400, error_body=body))
    (call,) = (await chat.ask(tools=TOOLS)).message.tool_calls
    assert (call.name, call.arguments, written in call.rejection) == (name, arguments, is_quoted)
    assert (await chat.failure()).fault == "stream_cut"  # With no tools, it is simply asked again.


def _block(**fields):
    block = {"type": "tool_use", "id": "a", "name": "read"} | fields
    return {"type": "content_block_start", "index": 0, "content_block": block}


def _completed(*output):
    return {"type": "response.completed", "response": {"output": output}}


_CALL_ITEM = {"type": "function_call", "call_id": "a", "name": "read"}
MALFORMED = {
    "a number as id": ("anthropic", _block(id=5), {"stop_reason": "tool_use"}),
    "a number as name": ("openai_responses", _completed(_CALL_ITEM | {"name": 5}), None),
    "a number as item": ("openai_responses", _completed(5, _CALL_ITEM), None),
    "a list as index": (
        "openai_chat",
        {"choices": [{"delta": read(A, index=[]), "finish_reason": "stop"}]},
        None,
    ),
    "an absurd total": (
        "openai_chat",
        {
            "choices": [{"delta": {"content": "a"}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 10**30},
        },
        None,
    ),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_field_of_the_wrong_type_gives_a_reply_or_a_provider_error(name):
    api, event, delta = MALFORMED[name]
    ending = [{"type": "message_delta", "delta": delta}] if delta else []

    outcome = providers.complete(api, providers.wire([event, *ending]))

    assert outcome.usage is None
