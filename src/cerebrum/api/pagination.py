"""Keyset pagination. A cursor names a page's last row, so a deep page costs no more."""

import base64
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, TypeVar

from fastapi import Depends, Query
from pydantic import TypeAdapter

from cerebrum.api.schemas import Page
from cerebrum.errors import ErrorCode, InputError
from cerebrum.store.jobs.listing import PagePosition

T = TypeVar("T")
PAGE_SIZE, MAX_PAGE_SIZE = 50, 1_000
MAX_SEQ = 2**31 - 1
_POSITION = TypeAdapter(PagePosition)


def paginate(rows: list[T], limit: int, cursor: Callable[[T], str]) -> Page[T]:
    """Return a page of `rows`, which has one row more than `limit` if there is a next page."""
    has_more = len(rows) > limit
    return Page(items=rows[:limit], next_cursor=cursor(rows[limit - 1]) if has_more else None)


def encode_cursor(at: datetime, job_id: str, gate_id: str = "") -> str:
    position = _POSITION.dump_json(PagePosition(at, job_id, gate_id))
    return base64.urlsafe_b64encode(position).decode().rstrip("=")


async def _decode_cursor(cursor: str | None = None) -> PagePosition | None:
    if not cursor:
        return None
    try:
        position = _POSITION.validate_json(base64.urlsafe_b64decode(f"{cursor}=="))
        if "\x00" not in position.job_id + position.gate_id:
            return position._replace(at=position.at.astimezone())
    except (ValueError, OverflowError):
        pass
    raise InputError(
        ErrorCode.INVALID_INPUT, "`cursor` must be the `next_cursor` of an earlier page."
    )


Limit = Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)]
After = Annotated[PagePosition | None, Depends(_decode_cursor)]
