"""One word for how something ended, fit to be a label."""

from __future__ import annotations

from asyncio import CancelledError

from cerebrum.errors import CerebrumError


def outcome_of(error: BaseException) -> str:
    if isinstance(error, CerebrumError):
        return error.code
    return "cancelled" if isinstance(error, CancelledError) else "internal_error"
