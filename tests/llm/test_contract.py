"""What every adapter must do, through the real SDKs."""

import asyncio
import json
import socket
import subprocess
import sys
import threading

import pytest

from cerebrum.catalog.pricing import Usage
from cerebrum.llm.input_bound import input_bound
from tests.support.models import KEY, make_request, model, text_reply
from tests.support.provider import Answer

CLOSED = {
    "type": "object",
    "properties": {"verdict": {"type": "string"}},
    "required": ["verdict"],
    "additionalProperties": False,
}


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


def native_schema(call):
    body = call.body
    shape = (
        body.get("response_format", {}).get("json_schema")
        or body.get("text", body.get("output_config", {})).get("format")
        or {}
    )
    return shape.get("schema")


async def test_an_answer_is_streamed_and_returned_whole(caller, server):
    server.on("", Answer(pieces=["Good ", "day"], input_tokens=7, output_tokens=3))
    reply = await caller.ask("{{ 7*7 }} é\n", system="Be brief.", max_output_tokens=50)
    assert reply == text_reply("Good day", Usage(input=7, output=3))
    assert caller.streamed == ["Good ", "day"]
    (call,) = server.calls
    assert (call.api, call.model, call.max_output_tokens) == (caller.api, "small", 50)
    assert (call.prompt, call.system) == ("{{ 7*7 }} é\n", "Be brief.")
    assert call.headers["authorization"] == f"Bearer {KEY}"


async def test_a_key_is_masked_in_the_stream_even_in_pieces_or_cut_short(caller, server):
    pieces = ["It is ", KEY[:10], KEY[10:], ", yes"]
    server.on("", Answer(pieces=pieces), Answer(pieces=pieces[:2], ending="cut"))

    await caller.ask()
    await caller.failure()

    assert "".join(caller.streamed) == "It is [redacted], yes" + "It is "


async def test_cached_and_reasoning_tokens_are_each_counted_once(caller, server):
    counts = {"cache_read": 200, "cache_write": 30, "reasoning": 40}
    server.on("", Answer("yes", input_tokens=10, output_tokens=45, **counts))
    assert await caller.ask() == text_reply("yes", Usage(input=10, output=45, **counts))


@pytest.mark.parametrize(
    "fields",
    [{"usage": False}, {"input_tokens": 0, "output_tokens": 0}, {"input_tokens": -5}],
    ids=["missing", "all zero", "negative"],
)
async def test_implausible_usage_is_unknown(caller, server, fields):
    server.on("", Answer("yes", **fields))
    assert await caller.ask() == text_reply("yes", None)


@pytest.mark.parametrize(
    ("ending", "fault"), [("length", "reply_truncated"), ("refusal", "refused")]
)
async def test_a_truncated_or_refused_reply_fails_with_what_it_cost(caller, server, ending, fault):
    server.on("", Answer("half an ans", ending=ending, input_tokens=7, output_tokens=3))
    error = await caller.failure()
    assert (error.fault, error.usage) == (fault, Usage(input=7, output=3))


@pytest.mark.parametrize(
    ("ending", "fault"), [("cut", "stream_cut"), ("drop", "stream_cut"), ("error", "unavailable")]
)
async def test_a_stream_that_does_not_finish_is_no_answer(caller, server, ending, fault):
    server.on("", Answer('{"looks": "whole"}', ending=ending))
    error = await caller.failure()
    assert (error.fault, error.usage, len(server.calls)) == (fault, None, 1)


async def test_an_error_after_output_has_an_unknown_cost(caller, server):
    throttled = {"type": "rate_limit_error", "message": "Slow down."}
    server.on("", Answer("some text", ending="error", error_body=throttled))
    error = await caller.failure()
    assert (error.fault, error.usage) == ("rate_limited", None)


@pytest.mark.parametrize(
    ("body", "headers", "fault", "usage"),
    [
        ({"error": {"code": 402, "message": "Top up."}}, {}, "billing", Usage()),
        ({"error": {"message": "Upstream died."}}, {}, "unavailable", Usage()),
        ("<html>Sign in to the Wi-Fi</html>", {}, "unavailable", None),
        ("event: x\ndata: {oops\n\n", {"content-type": "text/event-stream"}, "stream_cut", None),
    ],
)
async def test_a_200_that_holds_no_answer_fails(caller, server, body, headers, fault, usage):
    server.on("", Answer(error_body=body, headers=headers))
    error = await caller.failure()
    assert (error.fault, error.usage) == (fault, usage)


async def test_a_server_that_cannot_be_reached_costs_nothing(caller):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        caller.entry["base_url"] = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        error = await caller.failure()
    assert (error.fault, error.usage) == ("unavailable", Usage())


async def test_a_stream_that_goes_silent_times_out(caller, server):
    caller.entry["idle_timeout_s"] = 0.1
    server.on("", Answer("late", hold=threading.Event()))
    error = await caller.failure()
    assert (error.fault, error.usage) == ("timeout", None)


async def test_cancelling_closes_the_stream(caller, server):
    server.on("slow", Answer("late", hold=threading.Event()))
    call = asyncio.create_task(caller.ask("slow"))
    await until(lambda: server.calls and server.calls[0].billed)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    await until(lambda: server.calls[0].aborted)
    assert (await caller.ask()).message.text == "ok"


async def test_two_hundred_streams_are_open_at_once(caller, server):
    go = threading.Event()
    server.on("", lambda call: Answer(call.prompt, hold=go))
    replies = asyncio.gather(*(caller.ask(str(n)) for n in range(200)))
    await until(lambda: len(server.calls) == 200)
    go.set()
    assert [reply.message.text for reply in await replies] == [str(n) for n in range(200)]


async def test_megabytes_pass_both_ways(caller, server):
    text = "né 😀\n" * 400_000
    server.on("", lambda call: call.prompt)
    assert (await caller.ask(text, max_output_tokens=1_000_000)).message.text == text


async def test_text_is_storable_and_split_pairs_are_rejoined(caller, server):
    server.on("", Answer(pieces=["a\ud83d", "\ude00b\x00", "\udc00c\ud83d"]))
    reply = await caller.ask()
    assert reply.message.text == "".join(caller.streamed) == "a😀b\ufffd\ufffdc\ufffd"


async def test_the_output_cap_never_passes_the_models(caller, server):
    caller.model = model(max_output_tokens=64)
    await caller.ask(max_output_tokens=1000)
    assert server.calls[0].max_output_tokens == 64


async def test_a_schema_goes_natively_to_a_model_that_takes_it(caller, server):
    caller.model = model(features=["json_schema"])
    await caller.ask(reply_schema=CLOSED)
    assert (native_schema(server.calls[0]), server.calls[0].system) == (CLOSED, None)


@pytest.mark.parametrize(
    ("features", "schema"), [([], CLOSED), (["json_schema"], {"type": "object", "required": ["a"]})]
)
async def test_any_other_schema_goes_in_the_system_prompt(caller, server, features, schema):
    caller.model = model(features=features)
    await caller.ask("as typed", system="Be brief.", reply_schema=schema)
    (call,) = server.calls
    assert (native_schema(call), call.prompt) == (None, "as typed")
    assert call.system.startswith("Be brief.")
    assert json.loads(call.system.splitlines()[-1]) == schema


@pytest.mark.parametrize("features", [[], ["json_schema"]])
async def test_the_input_bound_is_the_bytes_sent_plus_framing(caller, server, features):
    caller.model = model(features=features)
    fields = {"prompt": "😀" * 100, "system": "é", "reply_schema": CLOSED, "max_output_tokens": 9}
    await caller.ask(**fields)
    (call,) = server.calls
    sent = call.prompt + call.system + (json.dumps(CLOSED) if native_schema(call) else "")
    bound = input_bound(caller.provider, caller.model, make_request(**fields))
    assert bound == len(sent.encode()) + caller.provider.framing_tokens


EFFORT_FIELDS = {
    "openai_chat": [{"reasoning_effort": "high"}, {"reasoning_effort": "none"}],
    "openai_responses": [{"reasoning": {"effort": "high"}}, {"reasoning": {"effort": "none"}}],
    "anthropic": [
        {"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}},
        {"thinking": {"type": "disabled"}},
    ],
}


async def test_effort_is_translated(caller, server):
    await caller.ask(effort="high")  # this model lists none
    caller.model = model(efforts=["none", "high"])
    await caller.ask(effort="medium")
    await caller.ask(effort="none")
    plain, *others = (call.body for call in server.calls)
    assert others == [plain | fields for fields in EFFORT_FIELDS[caller.api]]


async def test_vendor_quirks_come_from_the_catalog(chat, server):
    await chat.ask()
    chat.model = model(efforts=["none"])
    chat.entry |= {
        "max_tokens_field": "max_completion_tokens",
        "effort_bodies": {"none": {"thinking": {"type": "disabled"}}},
        "extra_body": {"temperature": 0, "max_completion_tokens": 10**6},
    }
    await chat.ask(effort="none")
    plain, quirky = (call.body for call in server.calls)
    cap = plain.pop("max_tokens")
    extra = {"max_completion_tokens": cap, "thinking": {"type": "disabled"}, "temperature": 0}
    assert quirky == plain | extra


def test_sdks_load_only_when_asked_and_then_completely(server):
    script = f"""
import asyncio, sys
from cerebrum.llm.config import load_config
from cerebrum.llm.provider_client import ProviderClient, preload
from cerebrum.llm.ollama.installation import ensure_model
from tests.support.models import APIS, Caller
assert not {{"anthropic", "openai", "huggingface_hub"}} & sys.modules.keys()
preload(APIS)
before = set(sys.modules)
async def call():
    for api in APIS:
        await Caller(ProviderClient(), api, {server.url!r}).ask()
asyncio.run(call())
print([name for name in sys.modules.keys() - before if not name.startswith("concurrent")])
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "[]\n", run.stderr


async def test_a_grammar_is_shown_to_the_model_only_for_its_descriptions(chat, server):
    chat.entry["schemas"] = "grammar"
    chat.model = model(features=["json_schema"])
    await chat.ask(reply_schema=CLOSED)
    await chat.ask(reply_schema=CLOSED | {"description": "Rule on it."})
    bare, described = server.calls
    assert (native_schema(bare), bare.system) == (CLOSED, None)
    assert native_schema(described) and "Rule on it." in described.system
