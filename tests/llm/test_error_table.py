"""Every row of the error table, through a real request."""

import re

import pytest

from cerebrum.catalog.pricing import Usage
from cerebrum.llm.error_table import RULES, rule_for_error, rule_for_finish
from cerebrum.payloads.messages import ToolSpec
from cerebrum.payloads.provider_errors import ProviderError
from tests.support.provider import Answer, stream
from tests.support.provider_refusals import error, relayed, within_context, within_minute

TOOLS = [ToolSpec(name="read", description="Reads.", parameters={})]
CODES = {
    "billing": "insufficient_quota credit_balance_exhausted organization_usage_limit_exceeded "
    "billing_error enforced_spend_limit_reached 1113 1304 1308 1309 1310 1311 Arrearage "
    "exceeded_current_quota_error budget_exceeded insufficient_balance payment_required",
    "tool_call_rejected": "tool_use_failed output_parse_failed",
    "stream_cut": "json_validate_failed",
    "context_overflow": "context_length_exceeded string_above_max_length request_too_large "
    "exceed_context_size_error 1261",
    "refused": "invalid_prompt cyber_policy bio_policy misalignment_policy_violation 1300 1301 "
    "content_policy_violation moderation_blocked content_filter ResponsibleAIPolicyViolation "
    "data_inspection_failed",
    "model_not_found": "model_not_found model_decommissioned DeploymentNotFound 1211",
    "auth": "invalid_api_key account_deactivated authentication_error 1110 1111 1112 1121",
    "rate_limited": "rate_limit_exceeded 1302 1303 1305",
    "bad_request": "data_residency_mismatch",
}
WORDINGS = [
    (429, "Request too large on tokens per min (TPM): Limit 8, Requested 9", "context_overflow"),
    (400, "Your credit balance is too low.", "billing"),
    (429, "Your prepayment credits are depleted. See billing.", "billing"),
    (
        429,
        "Proxy: You exceeded your current quota. See https://platform.openai.com/docs",
        "billing",
    ),
    (403, "Key limit exceeded (total limit).", "billing"),
    (429, "Your project has exceeded its monthly spending cap.", "billing"),
    (413, "Used up your tokens per day.", "rate_limited"),
    (400, "prompt is too long", "context_overflow"),
    (400, "Please reduce the length of the messages.", "context_overflow"),
    (400, "The input token count (9) exceeds the most allowed (8).", "context_overflow"),
    (400, "The valid range of max_tokens is [1, 8192]", "context_overflow"),
    (400, "`max_tokens` must be less than or equal to `8192`", "context_overflow"),
    (400, "The prompt is longer than the maximum model length of 8.", "context_overflow"),
    (422, "`inputs` tokens + `max_new_tokens` must be <= 8.", "context_overflow"),
    (500, "Context size has been exceeded.", "context_overflow"),
    (400, "Failed to call a function. Please adjust your prompt.", "tool_call_rejected"),
    (500, "error parsing tool call: raw='{'", "tool_call_rejected"),
    (500, "Failed to parse tool call arguments as JSON", "tool_call_rejected"),
    (403, "Your input was flagged.", "refused"),
    (400, "Filtered by the content management policy.", "refused"),
    (400, "Content Exists Risk", "refused"),
    (400, "The anthropic-workspace-id header is required.", "auth"),
    (400, "API key expired.", "auth"),
    (400, "x is not a valid model ID", "model_not_found"),
    (400, "Model Not Exist", "model_not_found"),
    (400, "Invalid model name passed in model=x", "model_not_found"),
    (400, "Unknown model x", "model_not_found"),
    (422, "Extra input: stream_options", "bad_request"),
    (400, "Unsupported parameter: 'temperature'", "bad_request"),
    (503, "The moderation service is down.", "unavailable"),
    (429, "Too many requests with an invalid api key.", "rate_limited"),
    (401, "This key has no credit balance.", "auth"),
]
STATUSES = {
    "auth": [401, 403],
    "billing": [402],
    "model_not_found": [404],
    "timeout": [408, 504, 524],
    "context_overflow": [413],
    "rate_limited": [429],
    "unavailable": [409, 498, 500, 529],
    "bad_request": [400, 422],
}
FINISHES = {
    "answered": "stop STOP completed end_turn stop_sequence eos eos_token",
    "reply_truncated": "length max_output_tokens MAX_TOKENS",
    "refused": "content_filter refusal content_filter:_RECITATION SAFETY RECITATION BLOCKLIST SPII "
    "PROHIBITED_CONTENT sensitive content_filtered guardrail_intervened",
    "tool_call_rejected": "function_call_filter:_MALFORMED_FUNCTION_CALL UNEXPECTED_TOOL_CALL",
    "context_overflow": "model_context_window_exceeded model_length",
    "unavailable": "error network_error insufficient_system_resource abort",
    "stream_cut": "pause_turn schema_enforcement_failed",
}
ERRORS = [
    *((503, code, "No.", outcome) for outcome, codes in CODES.items() for code in codes.split()),
    *((status, "", message, outcome) for status, message, outcome in WORDINGS),
    *((status, "", "No.", outcome) for outcome, each in STATUSES.items() for status in each),
]
ENDINGS = [
    (reason.replace(":_", ": "), outcome)
    for outcome, reasons in FINISHES.items()
    for reason in reasons.split()
]


async def outcome_of(caller):
    try:
        calls = (await caller.ask(tools=TOOLS)).message.tool_calls
    except ProviderError as failure:
        return failure.fault
    return "tool_call_rejected" if calls and calls[0].rejection else "answered"


def ending(reason, **fields):
    return {"choices": [{"delta": {"content": "Hi"}, "finish_reason": reason, **fields}]}


def test_every_row_has_an_example():
    reached = {rule_for_error(status, [code], message) for status, code, message, _ in ERRORS}
    reached |= {rule_for_finish(reason) for reason, _ in ENDINGS}
    assert set(RULES) - reached == set()


async def test_each_error_has_its_outcome(caller, server):
    for status, code, message, outcome in ERRORS:
        server.on("", Answer(status=status, error_body=error(message, code=code)))
        assert await outcome_of(caller) == outcome, (status, code, message)


async def test_a_code_means_the_same_inside_a_stream(caller, server):
    for outcome, codes in CODES.items():
        for code in codes.split():
            server.on("", Answer("Hi", ending="error", error_body=error(code=code)))
            assert await outcome_of(caller) == outcome, code


async def test_each_finish_reason_has_its_outcome(chat, server):
    for reason, outcome in ENDINGS:
        server.on("", stream(ending(reason)))
        assert await outcome_of(chat) == outcome, reason


@pytest.mark.parametrize(
    ("native", "outcome"), [("SAFETY", "refused"), ("length", "reply_truncated"), ("x", "answered")]
)
async def test_a_gateways_stop_does_not_hide_the_real_reason(chat, server, native, outcome):
    server.on("", stream(ending("stop", native_finish_reason=native)))
    assert await outcome_of(chat) == outcome


async def test_an_error_that_restates_a_cut_keeps_the_cut_and_its_usage(chat, server):
    usage = {"prompt_tokens": 7, "completion_tokens": 3}
    server.on("", stream(ending("length"), error("Out of tokens", code=400) | {"usage": usage}))
    failure = await chat.failure()
    assert (failure.fault, failure.usage) == ("reply_truncated", Usage(input=7, output=3))


async def test_the_upstream_cause_is_shown_and_decides(chat, server):
    cause = "input length and `max_tokens` exceed context limit: 7500 + 1000 > 8000"
    server.on("", relayed(400, error(cause)), relayed(502, error(code="cyber_policy")))
    failure = await chat.failure()
    assert (failure.fault, failure.fitting_cap) == ("context_overflow", 500)
    assert f"Acme: {cause}" in failure.message
    assert (await chat.failure()).fault == "refused"


@pytest.mark.parametrize(
    ("message", "advice"),
    [
        ("anthropic-workspace-id is required", "set ANTHROPIC_WORKSPACE_ID"),
        ("Unknown field stream_options", "stream_options: null"),
        ("`top_p` is deprecated for this model", "`refuses`"),
    ],
)
async def test_a_setting_that_would_help_is_named(chat, server, message, advice):
    server.on("", Answer(status=400, error_body=error(message)))
    assert advice in (await chat.failure()).message


LIMIT = "This model's maximum context length is 8192 tokens"
TOO_LARGE = [
    (f"{LIMIT}. However, you requested 8646 tokens (4550 in the messages, 4096 in the "
     "completion).", 3642),
    (f"{LIMIT}. However, you requested about 8646 tokens (4000 of text input, 550 of tool input, "
     "4096 in the output).", 3642),
    (f"{LIMIT}, however you requested 8,646 tokens (4,550 in your prompt; 4,096 for the "
     "completion).", 3642),
    (f"'max_tokens' is too large: 4096. {LIMIT} and your request has 4550 input tokens.", 3642),
    (f"{LIMIT}. However, you requested 4096 output tokens and your prompt contains 4550 input "
     "tokens, for a total of 8646 tokens.", 3642),
    (f"{LIMIT}. However, you requested 4096 output tokens and your prompt contains at least 4097 "
     "input tokens.", 2048),
    ("You passed 4097 input tokens and requested 4096 output tokens. However, the model's context "
     "length is only 8192 tokens.", 2048),
    ("Exceeds the model's maximum context length of 8192 tokens. You requested a total of 8646 "
     "tokens: 4550 tokens from the input messages and 4096 tokens for the completion.", 3642),
    ("input length and `max_tokens` exceed context limit: 4550 + 4096 > 8192", 3642),
    ("request (4550 tokens) exceeds the available context size (8192 tokens)", 3642),
    ("`inputs` tokens + `max_new_tokens` must be <= 8192. Given: 4550 `inputs` tokens", 3642),
    ("max_tokens: 4096 > 2000, which is the maximum allowed number of output tokens", 2000),
    ("max_tokens is too large: 4096. This model supports at most 2000 completion tokens", 2000),
    ("Invalid max_tokens value, the valid range of max_tokens is [1, 2000]", 2000),
    ("`max_completion_tokens` must be less than or equal to `2000`", 2000),
    ("Request too large on output tokens per minute (OTPM): Limit 1000, Requested 4096", 1000),
    ("Request too large on input tokens per minute (ITPM): Limit 7000, Requested 7100", None),
    (f"{LIMIT}. However, you requested 13096 tokens (9000 in the messages, 4096 in the "
     "completion).", None),
    (f"{LIMIT}. However, your messages resulted in 9000 tokens.", None),
    ("prompt is too long: 9000 tokens > 8192 maximum", None),
]  # fmt: skip


async def test_the_cap_that_fits_is_worked_out_from_each_wording(chat, server):
    for message, cap in TOO_LARGE:
        server.on("", Answer(status=400, error_body=error(message)))
        failure = await chat.failure(max_output_tokens=4096)
        assert (failure.fault, failure.fitting_cap) == ("context_overflow", cap), message
        assert bool(re.search("prompt is too long for", failure.message)) == (cap is None)
    figures = {"type": "exceed_context_size_error", "n_prompt_tokens": 4550, "n_ctx": 8192}
    server.on("", Answer(status=400, error_body=error(**figures)))
    assert (await chat.failure(max_output_tokens=4096)).fitting_cap == 3642


@pytest.mark.parametrize("limited", [within_context, within_minute])
async def test_the_fitting_cap_is_the_largest_that_is_accepted(caller, server, limited):
    server.on("", limited(8000, prompt_tokens=5000))
    failure = await caller.failure(max_output_tokens=3001)
    assert (failure.fault, failure.fitting_cap, failure.usage) == (
        "context_overflow",
        3000,
        Usage(),
    )
    assert (await caller.ask(max_output_tokens=3000)).message.text == "ok"
