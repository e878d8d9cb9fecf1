"""Classifies a provider's error response, in any of its shapes, as one of our error codes."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from cerebrum import limits
from cerebrum.catalog.pricing import Usage
from cerebrum.llm.providers.base import as_json, at
from cerebrum.payloads.provider_errors import ProviderError, ProviderErrorCode
from cerebrum.util.secrets import redact
from cerebrum.util.text import clip, storable

_MAX_DETAIL_CHARS = 500
_MAX_SEARCHED_CHARS = 4_000

_DESCRIPTIONS: dict[ProviderErrorCode, str] = {
    "auth": "the key was not accepted",
    "billing": "a billing problem: the account is out of credit or past its spend limit",
    "rate_limited": "rate limited",
    "unavailable": "the provider is unavailable",
    "stream_cut": "the reply stopped before its end",
    "context_overflow": "the prompt is too long for this model",
    "model_not_found": "the model is not available",
    "bad_request": "the request was rejected",
    "refused": "the provider refused to answer",
    "reply_truncated": "the reply was cut at the output cap",
    "timeout": "the provider timed out",
}

# These take precedence over the HTTP status, which vendors use loosely. The numbers are Zhipu's.
_CODES: dict[ProviderErrorCode, str] = {
    "billing": "insufficient_quota|credit_balance_exhausted|billing_.*|.*spend_limit.*"
    "|.*_usage_limit_exceeded|insufficient_balance|1113|1304|1308|1310",
    "context_overflow": "context_length_exceeded|exceed_context_size_error|request_too_large"
    "|string_above_max_length|1261",
    "refused": "content_filter|content_policy_violation|invalid_prompt|moderation.*|1301",
    "model_not_found": "model_not_found|model_decommissioned|1211",
    "auth": "invalid_api_key|authentication_error",
    "rate_limited": "rate_limit_exceeded|1302|1303|1305",
}
# Narrow on purpose: ordinary rate limits also mention "quota" and "billing".
_PHRASES: dict[ProviderErrorCode, str] = {
    "billing": r"credit balance|insufficient (balance|credit|funds)|spend(ing)? limit"
    r"|specified .{0,20}usage limits",
    "rate_limited": r"(tokens|requests) per (min|day)",
    "context_overflow": r"(prompt|input) is too long|maximum context|request too large"
    r"|exceed.{0,40}context (length|window|size|limit)|context (length|window|size).{0,40}exceed"
    r"|input token count.{0,40}exceeds|reduce the length",
    "refused": r"moderation|flagged|content (management |filtering )?policy",
    "auth": r"api.key.{0,20}(not valid|invalid|expired)|(valid|incorrect) api.key",
    "model_not_found": r"not a valid model|model not exist|unknown model",
}
_STATUSES: dict[int, ProviderErrorCode] = {
    401: "auth",
    402: "billing",
    403: "auth",
    404: "model_not_found",
    408: "timeout",
    409: "unavailable",
    413: "context_overflow",
    429: "rate_limited",
    498: "unavailable",
    504: "timeout",
    524: "timeout",
}
# An error inside an HTTP 200 has no status, so its type is mapped to one.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "resource_exhausted": 429,
    "timeout_error": 504,
}


@dataclass(frozen=True)
class ClassifiedError:
    fault: ProviderErrorCode
    detail: str
    retry_after_s: float | None
    did_no_work: bool
    """The provider did no work, provided that the error came before any output."""


def make_error(
    model_id: str,
    fault: ProviderErrorCode,
    detail: str,
    usage: Usage | None,
    wait_s: float | None = None,
) -> ProviderError:
    # Redacted first: clipping could leave half a key, which would no longer be recognised.
    detail = " ".join(clip(storable(redact(detail)), _MAX_DETAIL_CHARS).split())
    return ProviderError(fault, f"{model_id}: {_DESCRIPTIONS[fault]} ({detail})", usage, wait_s)


def classify(status: int, body: object, headers: Mapping[str, str]) -> ClassifiedError:
    error = _unwrap(body)
    message = str(error.get("message") or error.get("detail") or as_json(error))
    named = (error.get(key) for key in ("code", "error_code", "type", "status"))
    codes = [str(code).lower() for code in (*named, at(error, "details", "error_code")) if code]
    in_200 = status < 300
    implied = _implied_status(codes) if in_200 else status
    fault = _error_code(implied, codes, message[:_MAX_SEARCHED_CHARS], error)
    # A gateway that gave up waiting, or a failure after the 200, may have left the model running.
    may_have_run = implied in (504, 524) or (in_200 and fault in ("unavailable", "timeout"))
    detail = message if in_200 else f"HTTP {status}: {message}"
    return ClassifiedError(fault, detail, _retry_after(headers, error, fault), not may_have_run)


def _unwrap(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return {"message": str(body or "no details")}
    inner = body.get("error")
    if isinstance(inner, dict):
        return body | inner
    return {"message": inner, **body} if inner else body


def _implied_status(codes: list[str]) -> int:
    for code in codes:
        if re.fullmatch("[45][0-9][0-9]", code):
            return int(code)
        if code in _STATUS_OF_TYPE:
            return _STATUS_OF_TYPE[code]
    return 500


def _error_code(
    status: int, codes: list[str], message: str, error: dict[str, Any]
) -> ProviderErrorCode:
    for fault, pattern in _CODES.items():
        if any(re.fullmatch(pattern, code) for code in codes):
            return fault
    if status == 403 and at(error, "metadata", "reasons"):
        return "refused"
    if status not in (401, 402):
        for fault, pattern in _PHRASES.items():
            is_transient = (status == 429 or status >= 500) and fault in ("refused", "auth")
            if not is_transient and re.search(pattern, message, re.IGNORECASE):
                return fault
    return _STATUSES.get(status, "unavailable" if status >= 500 else "bad_request")


def _retry_after(
    headers: Mapping[str, str], error: dict[str, Any], fault: ProviderErrorCode
) -> float | None:
    waits = [
        _seconds(headers.get("retry-after-ms"), 0.001),
        parse_retry_after(headers.get("retry-after")),
    ]
    if isinstance(details := error.get("details"), list):
        waits += [_seconds(at(detail, "retryDelay")) for detail in details]
    if fault == "rate_limited":
        reset = at(error, "metadata", "headers", "X-RateLimit-Reset")
        epoch = _seconds(headers.get("x-ratelimit-reset", reset), 0.001)
        if epoch and epoch > time.time():
            waits.append(epoch - time.time())
    wait = next((wait for wait in waits if wait is not None), None)
    return None if wait is None else min(wait, limits.MAX_SECONDS)


def parse_retry_after(value: str | None) -> float | None:
    """Parse a Retry-After header, which holds either seconds or a date."""
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(value or "").timestamp() - time.time())
    return _seconds(value)


def _seconds(value: object, scale: float = 1.0) -> float | None:
    with suppress(ValueError):
        number = float(str(value).removesuffix("s"))
        if 0 <= number < math.inf:
            return number * scale
    return None
