"""The table that maps providers' error codes, wordings, statuses and finish reasons to outcomes.

The first row that matches decides. Codes come before wordings, and wordings before statuses,
because vendors use statuses loosely: an empty account can be a 400, a 402, a 403 or a 429.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from cerebrum.payloads.provider_errors import ProviderErrorCode

Failure = ProviderErrorCode | Literal["tool_call_rejected"]
Outcome = Failure | Literal["answered"]
Signal = Literal["code", "wording", "status", "finish"]

# A throttle or an outage can mention a key or a policy without being about either.
_NOT_TRANSIENT = "4(?!0[12]|29).."
_NOT_KEY_OR_PAYMENT = "(?!40[12])..."


@dataclass(frozen=True)
class ErrorRule:
    provider: str
    """Who is known to send it. Every row applies to every provider, as gateways relay errors."""
    signal: Signal
    pattern: str
    """A regular expression. A wording is searched for, and anything else must match whole."""
    outcome: Outcome
    statuses: str = "..."
    """A regular expression for the HTTP statuses under which the row applies."""
    advice: str = ""

    def matches(self, value: str) -> bool:
        match = re.search if self.signal == "wording" else re.fullmatch
        return bool(match(self.pattern, value, re.IGNORECASE))


def _rows(
    signal: Signal, outcome: Outcome, *, statuses: str = "...", advice: str = "", **patterns: str
) -> list[ErrorRule]:
    return [
        ErrorRule(provider, signal, pattern, outcome, statuses, advice)
        for provider, pattern in patterns.items()
    ]


RULES = (
    # This comes with a rate limit's code, but its figures show that no wait would help.
    *_rows(
        "wording",
        "context_overflow",
        statuses="400|413|429",
        Groq=r"request too large.{0,300}limit [\d,]+ requested",
    ),
    *_rows(
        "code",
        "billing",
        OpenAI="insufficient_quota|credit_balance_exhausted|.*_usage_limit_exceeded",
        Anthropic="billing_.*|.*spend_limit.*",
        Zhipu="1113|1304|1308|1309|1310|1311",
        Moonshot="exceeded_current_quota_error",
        Alibaba="arrearage",
        LiteLLM="budget_exceeded",
        Any="insufficient_balance|payment_required",
    ),
    *_rows("code", "tool_call_rejected", Groq="tool_use_failed|output_parse_failed"),
    *_rows("code", "stream_cut", Groq="json_validate_failed"),
    *_rows(
        "code",
        "context_overflow",
        OpenAI="context_length_exceeded|string_above_max_length",
        Anthropic="request_too_large",
        LlamaCpp="exceed_context_size_error",
        Zhipu="1261",
    ),
    *_rows(
        "code",
        "refused",
        OpenAI="invalid_prompt|cyber_policy|bio_policy|.*_policy_violation|moderation.*",
        Azure="content_filter|ResponsibleAIPolicyViolation",
        Zhipu="1300|1301",
        Alibaba="data_inspection_failed",
    ),
    *_rows(
        "code",
        "model_not_found",
        OpenAI="model_not_found",
        Groq="model_decommissioned",
        Azure="DeploymentNotFound",
        Zhipu="1211",
    ),
    *_rows(
        "code",
        "auth",
        OpenAI="invalid_api_key|account_deactivated",
        Anthropic="authentication_error",
        Zhipu="1110|1111|1112|1121",
    ),
    *_rows("code", "rate_limited", OpenAI="rate_limit_exceeded", Zhipu="1302|1303|1305"),
    *_rows("code", "bad_request", OpenAI="data_residency_mismatch"),
    # Narrow on purpose: ordinary rate limits also mention "quota" and "billing".
    *_rows(
        "wording",
        "billing",
        statuses=_NOT_KEY_OR_PAYMENT,
        Anthropic="credit balance|specified .{0,20}usage limits",
        Gemini="credits (are|have been) (depleted|exhausted)",
        OpenRouter="key limit exceeded",
        # LiteLLM drops OpenAI's code. Gemini throttles in the same words, with another link.
        OpenAI="exceeded your current quota.{0,200}openai\\.com",
        Any="insufficient (balance|credit|funds)|spend(ing)? (limit|cap)",
    ),
    *_rows(
        "wording",
        "rate_limited",
        statuses=_NOT_KEY_OR_PAYMENT,
        Groq="(tokens|requests) per (min|day)",
    ),
    *_rows(
        "wording",
        "context_overflow",
        statuses=_NOT_KEY_OR_PAYMENT,
        Anthropic="(prompt|input) is too long|maximum allowed number of output tokens",
        OpenAI="maximum context|reduce the length|tokens'? is too large",
        Gemini="input token count.{0,40}exceeds",
        DeepSeek="valid range of max_tokens",
        Groq="max_(completion_)?tokens`? must be less than or equal to",
        Vllm="context length is only|longer than the maximum model length",
        Tgi=r"`inputs` tokens \+ `max_new_tokens`",
        Any="request too large|exceed.{0,40}context (length|window|size|limit)"
        "|context (length|window|size).{0,40}exceed",
    ),
    *_rows(
        "wording",
        "tool_call_rejected",
        Groq="tool call validation failed|failed to call a function",
        Ollama="error parsing tool call",
        LlamaCpp="failed to parse tool call",
    ),
    *_rows(
        "wording",
        "refused",
        statuses=_NOT_TRANSIENT,
        OpenRouter="moderation|flagged",
        Azure="content (management |filtering )?policy",
        DeepSeek="content exists risk",
    ),
    *_rows(
        "wording",
        "auth",
        statuses="40[013]",
        advice="set ANTHROPIC_WORKSPACE_ID to the id of a workspace that the key can use",
        Anthropic="anthropic-workspace-id",
    ),
    *_rows(
        "wording",
        "auth",
        statuses=_NOT_TRANSIENT,
        Gemini="api.key.{0,20}(not valid|invalid|expired)|(valid|incorrect) api.key",
    ),
    *_rows(
        "wording",
        "model_not_found",
        statuses=_NOT_KEY_OR_PAYMENT,
        OpenRouter="not a valid model",
        DeepSeek="model not exist",
        LiteLLM="invalid model name",
        Any="unknown model",
    ),
    *_rows(
        "wording",
        "bad_request",
        statuses="400|422",
        advice="leave it out with `extra_body: {stream_options: null}` on the provider",
        Any="stream_options",
    ),
    *_rows(
        "wording",
        "bad_request",
        statuses="400|422",
        advice="list what the model does not take under `refuses` in the catalog",
        Any=r"(unsupported|not support).{0,30}\b(temperature|top_p|stop)\b"
        r"|\b(temperature|top_p|stop)\b.{0,30}(not support|not permitted|deprecated)",
    ),
    *_rows("status", "auth", Any="401|403"),
    *_rows("status", "billing", Any="402"),
    *_rows("status", "model_not_found", Any="404"),
    *_rows("status", "timeout", Any="408|504|524"),
    *_rows("status", "context_overflow", Any="413"),
    *_rows("status", "rate_limited", Any="429"),
    *_rows("status", "unavailable", Groq="498", Any="409|5.."),
    *_rows("status", "bad_request", Any=".*"),
    *_rows(
        "finish",
        "answered",
        OpenAI="stop|tool_calls|function_call|completed",
        Anthropic="end_turn|stop_sequence|tool_use",
        Any="eos|eos_token",
    ),
    *_rows("finish", "reply_truncated", OpenAI="length|max_output_tokens", Anthropic="max_tokens"),
    *_rows(
        "finish",
        "refused",
        OpenAI="content_filter",
        Anthropic="refusal",
        Gemini="content_filter:.*|safety|recitation|prohibited_content|blocklist|spii",
        Zhipu="sensitive",
        Bedrock="content_filtered|guardrail_intervened",
    ),
    *_rows(
        "finish", "tool_call_rejected", Gemini=".*malformed_function_call|.*unexpected_tool_call"
    ),
    *_rows(
        "finish",
        "context_overflow",
        Anthropic="model_context_window_exceeded",
        Mistral="model_length",
    ),
    *_rows(
        "finish",
        "unavailable",
        OpenRouter="error",
        Zhipu="network_error",
        DeepSeek="insufficient_system_resource",
        Vllm="abort",
    ),
    # A reply that ended for a reason we do not know may not be whole.
    *_rows("finish", "stream_cut", Any="(?s).*"),
)

# An error inside an HTTP 200 has no status of its own, so its type stands for one.
STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "invalid_argument": 400,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "resource_exhausted": 429,
    "timeout_error": 504,
}


def rule_for_error(status: int, codes: Iterable[str], message: str) -> ErrorRule:
    values = {"code": list(codes), "wording": [message], "status": [str(status)], "finish": []}
    return next(
        rule
        for rule in RULES
        if re.fullmatch(rule.statuses, str(status)) and any(map(rule.matches, values[rule.signal]))
    )


def rule_for_finish(reason: str) -> ErrorRule:
    return next(rule for rule in RULES if rule.signal == "finish" and rule.matches(reason))
