"""Requests that version 0.1.0 stored are read as typed messages, and still match."""

from cerebrum.payloads.budget import ZERO
from cerebrum.payloads.messages import (
    AssistantMessage,
    ModelRequest,
    ReasoningPart,
    ToolCall,
    ToolMessage,
    ToolResult,
)
from cerebrum.store.journal.calls import Send
from tests.support.models import make_request

CALL = {"id": "a", "name": "read", "arguments": "{}"}
BLOCKS = [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, {"type": "tool_use"}]
STORED_TURN = {
    "text": "Looking.",
    "calls": [CALL],
    "native": {"api": "anthropic", "parts": BLOCKS, "tokens": 9},
}
TURN = AssistantMessage.of(
    "Looking.", [ToolCall(**CALL)], ReasoningPart(api="anthropic", blocks=BLOCKS, tokens=9)
)


def stored_send(prompt, history):
    request = {"prompt": prompt, "history": history, "system": None, "max_output_tokens": 1}
    return Send(model="m", activity="a", effort=None, amount=ZERO, request=request)


def exchange(result):
    return TURN, ToolMessage(parts=[ToolResult(text=result)])


def test_a_stored_turn_keeps_its_text_calls_and_reasoning():
    assert AssistantMessage.model_validate(STORED_TURN) == TURN


def test_a_stored_first_turn_matches_only_its_prompt():
    send = stored_send("hello", [])
    assert send.matches(make_request("hello"))
    assert not send.matches(make_request("goodbye"))


def test_a_stored_later_turn_matches_only_its_last_exchange():
    send = stored_send("", [{"turn": STORED_TURN, "results": [{"text": "two", "is_error": False}]}])
    assert send.matches(make_request(history=[exchange("one"), exchange("two")]))
    assert not send.matches(make_request(history=[exchange("two"), exchange("one")]))


def test_a_request_survives_a_round_trip_through_json():
    request = make_request(history=[exchange("one")])
    assert ModelRequest.model_validate_json(request.model_dump_json()) == request
