"""Every refusal is `{"error": {"code", "message"}}`, under the status that its code calls for."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from cerebrum.errors import CerebrumError, InputError
from cerebrum.text import clip, storable

_log = logging.getLogger(__name__)
_SHOWN = 10
_GATE_CONFLICTS = ("no_open_gate", "gate_not_open", "ambiguous_gate")
_CODES = {
    400: ("invalid_json",),
    401: ("unauthenticated",),
    403: ("wrong_role", "wrong_tenant", "repo_not_allowed", "forbidden"),
    404: ("unknown_job", "unknown_decision", "not_found"),
    409: ("job_id_taken", "idempotency_key_reused", *_GATE_CONFLICTS),
    410: ("workspace_expired",),
    413: ("body_too_large",),
    429: ("rate_limited", "too_many_streams"),
}
_PLAINER = {404: "There is nothing at this address. Check its spelling."}
_STATUS = {code: status for status, codes in _CODES.items() for code in codes}


def refusal(
    code: str, message: str, status: int | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    body = {"error": {"code": code, "message": storable(message)}}
    return JSONResponse(body, status or _STATUS.get(code, 422), headers)


async def on_error(request: Request, error: Exception) -> Response:
    if isinstance(error, CerebrumError) and _is_the_callers(error):
        return refusal(error.code, error.message)
    if isinstance(error, RequestValidationError):
        return refusal("invalid_input", f"The request is invalid: {_mistakes(error)}.")
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).name.lower()
        return refusal(
            code, _PLAINER.get(error.status_code, error.detail), error.status_code, error.headers
        )
    if isinstance(error, CerebrumError):
        # Its message is for the operator: it may name addresses.
        _log.warning("%s %r failed: %s", request.method, request.scope["path"], error)
        message = "A service behind the API did not answer. Try again; the API's log says more."
        return refusal(error.code, message, 503, {"Retry-After": "1"})
    return refusal("internal_error", "The server failed. Its log says why.", 500)


def _is_the_callers(error: CerebrumError) -> bool:
    mistake = isinstance(error, InputError) and error.code != "invalid_config"
    return mistake or error.code in _STATUS


def _mistakes(error: RequestValidationError) -> str:
    parts = []
    for found in error.errors()[:_SHOWN]:
        where = clip(".".join(map(str, found["loc"][1:] or found["loc"])), 100)
        plain = {"missing": " is missing", "extra_forbidden": " is not a known field"}
        parts.append(f"`{where}`{plain.get(found['type']) or ': ' + found['msg']}")
    return "; ".join(parts)
