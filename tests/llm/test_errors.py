import time
from email.utils import formatdate

import pytest

from cerebrum.catalog.pricing import Usage
from tests.support.models import Caller, text_reply
from tests.support.provider import Answer, stream


def error(message="No.", **fields):
    return {"error": {"message": message, **fields}}


GEMINI_THROTTLE = error(
    "You exceeded your current quota, please check your plan and billing details.",
    status="RESOURCE_EXHAUSTED",
    details=[{"@type": "QuotaFailure"}, {"retryDelay": "37s"}],
)
TURNED_AWAY = [
    (401, error("Bad key."), "auth"),
    (403, error(type="permission_error"), "auth"),
    (400, [error("API key not valid. Please pass a valid API key.")], "auth"),
    (402, error(code=402), "billing"),
    (429, error(code="1113"), "billing"),
    (429, error(code=1113), "billing"),
    (429, error(type="insufficient_quota"), "billing"),
    (429, error(code="project_spend_limit_exceeded"), "billing"),
    (429, error(type="rate_limit_error", error_code="enforced_spend_limit_reached"), "billing"),
    (400, error("Your credit balance is too low to access the API."), "billing"),
    (400, error("You have reached your specified API usage limits."), "billing"),
    (429, error("Rate limit reached. Upgrade under settings/billing."), "rate_limited"),
    (429, [GEMINI_THROTTLE], "rate_limited"),
    (429, error(code="1302"), "rate_limited"),
    (403, error("This model requires moderation, and your input was flagged."), "refused"),
    (403, error(metadata={"reasons": ["violence"]}), "refused"),
    (400, error(code="1301"), "refused"),
    (400, error("prompt is too long: 210000 tokens > 200000 maximum"), "context_overflow"),
    (400, error(code="context_length_exceeded"), "context_overflow"),
    (400, error(type="exceed_context_size_error"), "context_overflow"),
    (400, error(code="1261"), "context_overflow"),
    (413, error(), "context_overflow"),
    (413, error("Request too large", code="rate_limit_exceeded"), "rate_limited"),
    (404, {"error": "model 'small' not found"}, "model_not_found"),
    (400, error(code="1211"), "model_not_found"),
    (422, error("Bad parameter."), "bad_request"),
    (408, error(), "timeout"),
    (502, "<html>Bad gateway</html>", "unavailable"),
    (529, error(type="overloaded_error"), "unavailable"),
]


async def test_a_rejected_request_is_classified_free_and_sent_once(caller, server):
    for status, body, fault in TURNED_AWAY:
        server.on("", Answer(status=status, error_body=body))
        failure = await caller.failure()
        assert (failure.fault, failure.usage) == (fault, Usage()), (status, body)
        assert failure.message.startswith("acme:small: ")
        assert fault != "billing" or "billing" in failure.message
    assert len(server.calls) == len(TURNED_AWAY)


async def test_a_gateway_timeout_may_have_been_billed(caller, server):
    server.on("", Answer(status=504))
    failure = await caller.failure()
    assert (failure.fault, failure.usage) == ("timeout", None)


async def test_the_wait_is_read_wherever_it_is_given(caller, server):
    async def wait(headers, body=None):
        server.on("", Answer(status=429, headers=headers, error_body=body))
        return (await caller.failure()).retry_after_s

    assert await wait({"Retry-After": "7"}) == 7
    assert await wait({"Retry-After": "7", "retry-after-ms": "1500"}) == 1.5
    assert await wait({}, [GEMINI_THROTTLE]) == 37
    for nonsense in ("soon", "-1", "nan", "inf"):
        assert await wait({"Retry-After": nonsense}) is None
    day = 86_400
    tomorrow = time.time() + day
    assert await wait({"Retry-After": formatdate(tomorrow, usegmt=True)}) == pytest.approx(day, 0.1)
    assert await wait({"X-RateLimit-Reset": f"{tomorrow * 1000:.0f}"}) == pytest.approx(day, 0.1)


def text_chunk(text, finish=None, **fields):
    return {"choices": [{"delta": {"content": text}, "finish_reason": finish}], **fields}


@pytest.mark.parametrize(
    ("counts", "usage"),
    [
        ({"total_tokens": 45}, Usage(input=10, output=35, reasoning=30)),
        ({"prompt_cache_hit_tokens": 4}, Usage(input=6, cache_read=4, output=5)),
        ({"prompt_tokens_details": {"cached_tokens": 11}}, None),
        ({"completion_tokens": "5"}, None),
    ],
)
async def test_vendors_own_ways_of_counting_are_understood(chat, server, counts, usage):
    counts = {"prompt_tokens": 10, "completion_tokens": 5} | counts
    server.on("", stream(text_chunk("hi", "stop", usage=counts)))
    assert await chat.ask() == text_reply("hi", usage)


async def test_a_running_total_is_not_the_final_usage(chat, server):
    early = {"prompt_tokens": 10, "completion_tokens": 1}
    server.on("", stream(text_chunk("a", usage=early), text_chunk(" long tail", "stop")))
    assert await chat.ask() == text_reply("a long tail", None)


@pytest.mark.parametrize(
    ("finish", "fault"),
    [("error", "unavailable"), ("sensitive", "refused"), ("something_new", "stream_cut")],
)
async def test_only_a_known_finish_reason_is_an_answer(chat, server, finish, fault):
    server.on("", stream(text_chunk("hi", finish), text_chunk("", "stop")))
    assert (await chat.failure()).fault == fault


async def test_a_flat_error_event_before_any_output_costs_nothing(models, server):
    server.on("", stream({"type": "error", "code": "insufficient_quota", "message": "Empty."}))
    failure = await Caller(models, "openai_responses", server.url).failure()
    assert (failure.fault, failure.usage) == ("billing", Usage())
