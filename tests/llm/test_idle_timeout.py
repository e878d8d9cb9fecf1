"""Errors that come before any output, and streams that stay open with none."""

import threading

import pytest

from cerebrum.catalog.pricing import Usage
from tests.support.models import model
from tests.support.provider import Answer
from tests.support.provider_streams import STREAMS

OVERLOADED = {"type": "overloaded_error", "message": "Overloaded"}
COMMENT = ": keep-alive\n\n"
EMPTY = {
    "openai_chat": 'data: {"choices": [{"delta": {"content": "", "reasoning_content": ""}}]}\n\n',
    "openai_responses": 'data: {"type": "response.output_text.delta", "delta": ""}\n\n',
    "anthropic": 'event: ping\ndata: {"type": "ping"}\n\n',
}
OPENS_REASONING = {
    "openai_responses": 'data: {"type": "response.output_item.added", '
    '"item": {"type": "reasoning"}}',
    "anthropic": "event: content_block_start\n"
    'data: {"type": "content_block_start", "index": 9, "content_block": {"type": "thinking"}}',
}


def after(seconds):
    event = threading.Event()
    threading.Timer(seconds, event.set).start()
    return event


async def test_an_error_before_any_output_costs_what_was_reported(caller, server):
    server.on("", Answer(ending="error", error_body=OVERLOADED, input_tokens=7))
    error = await caller.failure()

    reported = Usage(input=7, output=1) if caller.api == "anthropic" else Usage()
    assert (error.fault, error.usage) == ("unavailable", reported)


async def test_an_error_after_reasoning_has_an_unknown_cost(caller, server):
    server.on("", Answer(ending="error", error_body=OVERLOADED, reasoning=5))

    assert (await caller.failure()).usage is None


@pytest.mark.parametrize("comments", [True, False])
async def test_keep_alives_do_not_hold_a_stream_open(caller, server, comments):
    caller.entry["idle_timeout_s"] = 0.2
    filler = COMMENT if comments else EMPTY[caller.api]
    server.on("", Answer("late", hold=threading.Event(), keep_alive=filler))
    error = await caller.failure()

    assert (error.fault, error.usage) == ("timeout", None)


async def test_a_model_that_reasons_gets_longer_but_not_for_ever(chat, server):
    chat.entry["idle_timeout_s"] = 0.4
    chat.model = model(efforts=["none", "high"])
    server.on("thinks", lambda _: Answer("done", hold=after(0.8), keep_alive=COMMENT))
    server.on("hangs", Answer(hold=threading.Event(), keep_alive=COMMENT))

    assert (await chat.ask("thinks", effort="high")).message.text == "done"
    assert (await chat.failure("thinks", effort="none")).fault == "timeout"
    assert (await chat.failure("hangs", effort="high")).fault == "timeout"


@pytest.mark.parametrize("caller", list(OPENS_REASONING), indirect=True)
async def test_an_open_block_of_reasoning_gets_longer_too(caller, server, monkeypatch):
    def with_block(turn, usual=STREAMS[caller.api]):
        first, *rest = usual(turn)
        return [first, OPENS_REASONING[caller.api] + "\n\n", *rest]

    monkeypatch.setitem(STREAMS, caller.api, with_block)
    caller.entry["idle_timeout_s"] = 0.4
    server.on("", lambda _: Answer("done", hold=after(0.8), hold_after=2, keep_alive=COMMENT))

    assert (await caller.ask()).message.text == "done"
