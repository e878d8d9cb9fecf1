"""What a catalog's settings, and those of a request, put on the wire."""

import pytest

from cerebrum.catalog.entries import Price, Provider
from cerebrum.catalog.pricing import Usage, cost, worst_case
from cerebrum.llm.config import load_config
from cerebrum.llm.endpoints import endpoint_for
from cerebrum.payloads.messages import AssistantMessage, ToolCall
from cerebrum.settings import bundled_dir
from tests.llm.test_tool_use import CLOSED, TOOLS, with_results
from tests.support.models import KEY, Caller, model
from tests.support.provider import Answer
from tests.support.provider import Provider as Server
from tests.support.provider_refusals import error, without_field

TOKEN = "gateway-token-0123456789"
BUNDLED = load_config(bundled_dir("config")).catalog
CACHE_PRICED = {"input": 1, "output": 2, "cache_write": 1.25}
MARK = {"type": "ephemeral"}


def as_vendor(caller):
    """Make it the vendor's own API, which the SDK's variable redirects."""
    url = caller.entry.pop("base_url")
    caller.env |= {"OPENAI_BASE_URL": url, "ANTHROPIC_BASE_URL": url}


def bundled(models, server, id):
    entry = BUNDLED.providers[id.partition(":")[0]]
    caller = Caller(models, entry.api, server.url)
    caller.entry = entry.model_dump() | caller.entry
    caller.model = next(each for each in BUNDLED.models if each.id == id)
    if entry.is_vendor:
        as_vendor(caller)
    return caller


async def test_headers_are_filled_in_sent_and_masked(caller, server):
    caller.entry["headers"] = {"X-Gateway-Token": "Bearer ${GATEWAY}", "X-Team": "blue"}
    caller.env["GATEWAY"] = f"{TOKEN}\n"
    server.on("", Answer(status=401, error_body=error(f"Bad {TOKEN}")))
    failure = await caller.failure()
    sent = [
        server.calls[0].headers[name] for name in ("x-gateway-token", "x-team", "authorization")
    ]
    assert sent == [f"Bearer {TOKEN}", "blue", f"Bearer {KEY}"]
    assert "check ACME_KEY and GATEWAY; HTTP 401: Bad [redacted]" in failure.message


@pytest.mark.parametrize("value", ["", "first-line\nsecond: line"])
async def test_a_header_that_cannot_be_sent_names_its_variable(caller, server, value):
    caller.entry["headers"] = {"X-Token": "${GATEWAY}"}
    caller.env["GATEWAY"] = value
    failure = await caller.failure()
    assert (failure.fault, failure.usage, server.calls) == ("auth", Usage(), [])
    assert "GATEWAY" in failure.message and "first-line" not in failure.message


@pytest.mark.parametrize("api_key_env", ["ACME_KEY", None])
async def test_a_key_in_a_header_replaces_the_bearer(caller, server, api_key_env):
    for name in ("api-key", "Authorization"):
        caller.entry |= {"api_key_env": api_key_env, "headers": {name: "Key ${ACME_KEY}"}}
        await caller.ask()
        sent = server.calls[-1].headers
        keys = {
            name: sent[name] for name in sent.keys() & {"api-key", "authorization", "x-api-key"}
        }
        assert keys == {name.lower(): f"Key {KEY}"}


async def test_headers_do_not_follow_a_redirect(caller, server):
    caller.entry["headers"] = {"api-key": "${ACME_KEY}"}
    with Server() as elsewhere:
        server.on("", Answer(status=307, headers={"location": f"{elsewhere.url}/v1/messages"}))
        assert "HTTP 307" in (await caller.failure()).message
    assert elsewhere.calls == []


async def test_the_query_of_an_address_stays_after_the_path(caller, server):
    await caller.ask()
    caller.entry["base_url"] += "?api-version=2024-10-21"
    await caller.ask()
    plain, azure = server.calls
    assert azure.path == f"{plain.path}?api-version=2024-10-21"
    assert (plain.headers.get("api-key"), azure.headers["api-key"]) == (None, KEY)


AZURE = "https://acme.openai.azure.com"


@pytest.mark.parametrize(
    ("address", "url"),
    [
        ("/", "/openai/v1/x"),
        ("/openai/v1/", "/openai/v1/x"),
        ("/openai/responses?api-version=1", "/openai/x?api-version=1"),
        ("/openai/deployments/d/chat/completions?a=1", "/openai/deployments/d/x?a=1"),
    ],
)
def test_azures_addresses_are_taken_as_its_portal_shows_them(address, url):
    provider = Provider(api="openai_chat", base_url=AZURE + address, api_key_env="K")
    endpoint = endpoint_for(provider, {"K": KEY})
    assert (endpoint.url_of("/x"), endpoint.authorization["api-key"]) == (AZURE + url, KEY)
    entra = endpoint_for(provider, {"K": "eyJhbGci.a.b"})
    assert entra.authorization == {"authorization": "Bearer eyJhbGci.a.b"}


async def test_the_workspace_id_goes_only_to_anthropic(caller, server):
    caller.env["ANTHROPIC_WORKSPACE_ID"] = "wrkspc_1"
    await caller.ask()
    as_vendor(caller)
    await caller.ask()
    sent = [call.headers.get("anthropic-workspace-id") for call in server.calls]
    assert sent == [None, "wrkspc_1" if caller.api == "anthropic" else None]


async def test_null_leaves_a_field_out_but_never_the_cap_or_the_schema(chat, server):
    server.on("", without_field("stream_options"))
    names = ("stream_options", "response_format", "user", "max_tokens")
    chat.entry["extra_body"] = dict.fromkeys(names)
    chat.model = model(features=["json_schema"])
    await chat.ask(reply_schema=CLOSED)
    (call,) = server.calls
    assert call.body.keys() == {"model", "messages", "stream", "max_tokens"}
    assert call.max_output_tokens == 1000 and "additionalProperties" in call.system


SAMPLING = {"temperature": 0, "top_p": 0.5, "stop": ["END"]}


async def test_sampling_is_sent_where_the_protocol_and_the_model_take_it(caller, server):
    def added(call):
        return {name: call.body[name] for name in call.body.keys() - server.calls[0].body.keys()}

    stop = {"openai_chat": {"stop": ["END"]}, "anthropic": {"stop_sequences": ["END"]}}
    await caller.ask()
    caller.entry["extra_body"] = {"temperature": 1}
    await caller.ask(**SAMPLING)
    assert added(server.calls[1]) == {"temperature": 0, "top_p": 0.5} | stop.get(caller.api, {})
    caller.entry["extra_body"], caller.model = {}, model(refuses=["temperature", "stop"])
    await caller.ask(**SAMPLING)
    assert added(server.calls[2]) == {"top_p": 0.5}


async def test_anthropic_itself_is_sent_only_the_stop_sequences_that_it_takes(models, server):
    caller = Caller(models, "anthropic", server.url)
    as_vendor(caller)
    await caller.ask(**SAMPLING | {"stop": ["\n", "END"]})
    body = server.calls[0].body
    assert (body["stop_sequences"], body.keys() & SAMPLING.keys()) == (["END"], set())


async def test_glm_can_be_told_to_reason_or_not(models, server):
    caller = bundled(models, server, "zhipu:glm-4.7-flash")
    for effort in (None, "none", "low"):
        await caller.ask(effort=effort)
    sent = [call.body.get("thinking") for call in server.calls]
    assert sent == [None, {"type": "disabled"}, {"type": "enabled"}]
    assert not any("reasoning_effort" in call.body for call in server.calls)


@pytest.mark.parametrize(
    ("id", "mark"),
    [("openrouter:anthropic/claude-sonnet-5.5", MARK), ("openrouter:openai/gpt-6-luna", None)],
)
async def test_a_loop_asks_for_caching_where_it_must(models, server, id, mark):
    caller = bundled(models, server, id)
    await caller.ask()
    await caller.ask(tools=TOOLS)
    assert [call.body.get("cache_control") for call in server.calls] == [None, mark]


@pytest.mark.parametrize("fields", [{"id": "acme:qwen-plus"}, {"cache_mark": "message"}])
async def test_the_cache_mark_can_go_on_the_last_message(chat, server, fields):
    chat.model = model(price=CACHE_PRICED, **fields)
    turn = AssistantMessage.of("", [ToolCall(id="a", name="read", arguments="{}")])
    await chat.ask(tools=TOOLS, history=[with_results(turn, "one")])
    first, _, last = server.calls[0].body["messages"]
    assert first["content"] == "hello" and "cache_control" not in server.calls[0].body
    assert last["content"] == [{"type": "text", "text": "one", "cache_control": MARK}]


async def test_openais_tier_is_pinned_and_elsewhere_the_reported_one_is_priced(models, server):
    server.on("", Answer("ok", tier="priority", input_tokens=100, output_tokens=10))
    for api in ("openai_chat", "openai_responses"):
        caller = Caller(models, api, server.url)
        assert cost(caller.model.price, (await caller.ask()).usage) == 240
        assert "service_tier" not in server.calls[-1].body
        as_vendor(caller)
        assert cost(caller.model.price, (await caller.ask()).usage) == 120
        caller.entry["extra_body"] = {"service_tier": "priority"}  # The catalog's rates are for it.
        assert cost(caller.model.price, (await caller.ask()).usage) == 120
        assert server.calls[-1].body["service_tier"] == "priority"


async def test_a_proxy_that_refuses_the_tier_is_asked_once_and_then_left_without(chat, server):
    as_vendor(chat)
    server.on("", without_field("service_tier", Answer("ok", tier="priority")))
    replies = [await chat.ask(), await chat.ask()]
    assert ["service_tier" in call.body for call in server.calls] == [True, False, False]
    assert [reply.usage.surcharge for reply in replies] == ["priority"] * 2


async def test_a_workspaces_region_is_kept_priced_and_reserved_for(models, server):
    caller = bundled(models, server, "anthropic:claude-sonnet-5-5")
    server.on("", Answer("ok", tier="us", input_tokens=0, cache_write=1000, output_tokens=100))
    usage, price = (await caller.ask()).usage, caller.model.price
    assert "inference_geo" not in server.calls[0].body
    assert cost(price, usage) == worst_case(price, 1000, 100) == 3850
    assert cost(Price(input=2, output=10, cache_write=2.5), usage) == 3850
