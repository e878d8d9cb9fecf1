"""Classifies a provider's error response, in any of its shapes, by the error table."""

import json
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
from cerebrum.llm.error_table import STATUS_OF_TYPE, Failure, rule_for_error
from cerebrum.llm.providers.base import as_json, at
from cerebrum.payloads.provider_errors import ProviderError, ProviderErrorCode
from cerebrum.util.secrets import redact
from cerebrum.util.text import clip, storable
from cerebrum.util.values import as_text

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

_CAP_TOO_LARGE = "the prompt and the output cap together are too large"
_MAX_RELAYS = 3


@dataclass(frozen=True)
class ClassifiedError:
    fault: Failure
    detail: str
    retry_after_s: float | None
    did_no_work: bool
    """The provider did no work, provided that the error came before any output."""
    message: str
    """The provider's own words, or those of the provider behind it."""
    text: str
    """The message and the error's other fields, to search."""
    advice: str
    generation: str
    """What the model wrote, if the provider rejected that and says what it was."""


def make_error(
    model_id: str,
    fault: ProviderErrorCode,
    detail: str,
    usage: Usage | None,
    wait_s: float | None = None,
    fitting_cap: int | None = None,
) -> ProviderError:
    # Redacted first: clipping could leave half a key, which would no longer be recognised.
    detail = " ".join(clip(storable(redact(detail)), _MAX_DETAIL_CHARS).split())
    description = _CAP_TOO_LARGE if fitting_cap else _DESCRIPTIONS[fault]
    return ProviderError(fault, f"{model_id}: {description} ({detail})", usage, wait_s, fitting_cap)


def classify(status: int, body: object, headers: Mapping[str, str]) -> ClassifiedError:
    chain = _error_chain(body)
    error, cause = chain[0], chain[-1]
    codes = [code for each in chain for code in _codes(each)]
    in_200 = status < 300
    implied = _implied_status(codes) if in_200 else status
    if implied == 403 and at(error, "metadata", "reasons"):  # OpenRouter's moderation
        codes.append("moderation")
    message = _message(cause)
    if cause is not error:
        upstream = at(error, "metadata", "provider_name") or "upstream"
        message = f"{_message(error)}; {upstream}: {message}"
    searched = message[:_MAX_SEARCHED_CHARS]
    rule = rule_for_error(implied, codes, searched)
    fault = rule.outcome
    assert fault != "answered"
    # A gateway that gave up waiting, or a failure after the 200, may have left the model running.
    may_have_run = implied in (504, 524) or (in_200 and fault in ("unavailable", "timeout"))
    # In the order of their names, which is the one that the wordings of an overflow expect.
    fields = {name: cause[name] for name in ("n_ctx", "n_prompt_tokens", "param") if name in cause}
    return ClassifiedError(
        fault=fault,
        detail=message if in_200 else f"HTTP {status}: {message}",
        retry_after_s=_retry_after(headers, cause | error, fault),
        did_no_work=not may_have_run,
        message=message,
        text=f"{searched} {as_json(fields)}",
        advice=rule.advice,
        generation=as_text(cause.get("failed_generation") or ""),
    )


def _error_chain(body: object) -> list[dict[str, Any]]:
    """Return the error, and then each one that it relays, as OpenRouter does in `metadata.raw`."""
    chain = [_unwrap(body)]
    while len(chain) <= _MAX_RELAYS and (raw := at(chain[-1], "metadata", "raw")):
        chain.append(_unwrap(raw))
    return chain


def _unwrap(body: Any) -> dict[str, Any]:
    if isinstance(body, str):
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return {"message": str(body or "no details")}
    inner = body.get("error")
    if isinstance(inner, dict):
        return body | inner
    return {"message": inner, **body} if inner else body


def _message(error: dict[str, Any]) -> str:
    return as_text(error.get("message") or error.get("detail") or error)


def _codes(error: dict[str, Any]) -> list[str]:
    named = [error.get(key) for key in ("code", "error_code", "status_code", "type", "status")]
    nested = (("details", "error_code"), ("innererror", "code"), ("metadata", "error_type"))
    return [str(code).lower() for code in (*named, *(at(error, *path) for path in nested)) if code]


def _implied_status(codes: list[str]) -> int:
    for code in codes:
        if re.fullmatch("[45][0-9][0-9]", code):
            return int(code)
        if code in STATUS_OF_TYPE:
            return STATUS_OF_TYPE[code]
    return 500


def _retry_after(headers: Mapping[str, str], error: dict[str, Any], fault: Failure) -> float | None:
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
