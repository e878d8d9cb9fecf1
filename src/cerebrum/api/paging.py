"""Cursors. Each names the last row of a page, so a page costs the same however deep it is."""

from __future__ import annotations

import base64
from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import Depends, Query
from pydantic import TypeAdapter

from cerebrum.api.shapes import Page
from cerebrum.errors import InputError
from cerebrum.store.queries import Position

T = TypeVar("T")
PAGE, MAX_PAGE = 50, 1_000
MAX_SEQ = 2**31 - 1
_POSITION = TypeAdapter(Position)


def page(rows: list[T], limit: int, cursor: Callable[[T], str]) -> Page[T]:
    """`rows` holds one more than `limit` if there is a next page."""
    more = len(rows) > limit
    return Page(items=rows[:limit], next_cursor=cursor(rows[limit - 1]) if more else None)


def cursor_at(position: Position) -> str:
    return base64.urlsafe_b64encode(_POSITION.dump_json(position)).decode().rstrip("=")


async def _position(cursor: str | None = None) -> Position | None:
    if not cursor:
        return None
    try:
        position = _POSITION.validate_json(base64.urlsafe_b64decode(f"{cursor}=="))
        if "\x00" not in position.job_id + position.gate_id:
            return position._replace(at=position.at.astimezone())
    except (ValueError, OverflowError):
        pass
    raise InputError("invalid_input", "`cursor` must be the `next_cursor` of an earlier page.")


Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
After = Annotated[Position | None, Depends(_position)]
