"""Tightening the input bound with a provider's count, or with the previous turn's usage."""

import re
from unittest import mock

import pytest

from cerebrum.llm import token_counting
from cerebrum.llm.client import ModelCall
from cerebrum.llm.input_bound import input_bound
from cerebrum.llm.provider_client import ProviderClient
from cerebrum.payloads.messages import AssistantMessage, ToolCall, ToolMessage, ToolResult
from tests.support.models import Caller, make_request, model
from tests.support.provider import Provider
from tests.support.strict_provider import counting_handler


async def counted(api, path, count, *, as_vendor=False, redirected=False):
    client, asked = ProviderClient(), []
    with Provider(handler=counting_handler(path, asked, lambda _: count)) as server:
        caller = Caller(client, api, server.url)
        if redirected:
            address = caller.entry.pop("base_url")
            caller.env |= {"ANTHROPIC_BASE_URL": address, "OPENAI_BASE_URL": address}
        request = make_request("the prompt", system="the system")
        call = ModelCall(caller.provider, model(), request, caller.env, print)
        # An earlier server may have had this port, and other routes.
        hosts = re.compile(".*") if as_vendor else token_counting.VENDOR_HOSTS
        with mock.patch.multiple(token_counting, _missing_urls=set(), VENDOR_HOSTS=hosts):
            tokens = await client.count_input(call)
        await client.aclose()
    assert all("the prompt" in str(body) and "the system" in str(body) for body in asked)
    return tokens


@pytest.mark.parametrize(
    ("api", "path", "as_vendor", "tokens"),
    [
        ("anthropic", "/v1/messages/count_tokens", True, 1_148),
        ("anthropic", "/v1/messages/count_tokens", False, 1_548),
        ("openai_responses", "/v1/responses/input_tokens", True, 1_148),
        ("openai_chat", "/apply-template", False, 1_148),
        ("openai_chat", "/tokenize", False, 1_148),
        ("anthropic", "/tokenize", True, None),
    ],
)
async def test_a_count_comes_with_its_margin(api, path, as_vendor, tokens):
    assert await counted(api, path, 1_000, as_vendor=as_vendor) == tokens


async def test_a_gateway_that_a_variable_names_gets_the_wider_margin():
    assert await counted("anthropic", "/v1/messages/count_tokens", 1_000, redirected=True) == 1_548


@pytest.mark.parametrize("count", [0, -5, "many", None, True, [1]])
async def test_an_answer_that_is_no_count_is_ignored(count):
    assert await counted("openai_chat", "/tokenize", count) is None


def test_only_the_new_turn_is_counted_in_bytes_and_an_implausible_figure_is_ignored():
    provider = Caller(None, "openai_chat", "http://127.0.0.1:1").provider

    def turn(size):
        call = ToolCall(id="c", name="read", arguments="{}")
        return AssistantMessage.of("", [call]), ToolMessage(parts=[ToolResult(text="r" * size)])

    request = make_request("p" * 20_000, [turn(20_000), turn(4_000)])
    in_bytes = input_bound(provider, model(), request)

    assert 14_500 < input_bound(provider, model(), request, 10_000) < 15_000 < 44_000 < in_bytes
    assert input_bound(provider, model(), request, 20) == in_bytes
    for count, bound in ((12_000, 12_000), (20, in_bytes), (10**6, in_bytes)):
        with_count = request.model_copy(update={"counted_tokens": count})
        assert input_bound(provider, model(), with_count) == bound
