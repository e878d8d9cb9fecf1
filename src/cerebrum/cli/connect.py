"""How a command reaches its jobs: start the stack if need be, and connect."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

import click

from cerebrum.cli import output
from cerebrum.text import storable

if TYPE_CHECKING:
    from cerebrum.client import Client
    from cerebrum.stack.control import Stack

T = TypeVar("T")


class _Text(click.ParamType[str]):
    """Text as typed, even if the shell passed bytes that are not UTF-8."""

    name = "text"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return storable(value)


TEXT = _Text()


def with_client(work: Callable[[Client, Stack], Awaitable[T]], *, starts_jobs: bool = False) -> T:
    from cerebrum.client import connect
    from cerebrum.stack import control

    stack = control.ensure_up(os.environ, starts_jobs=starts_jobs, say=output.note)

    async def connected() -> T:
        async with connect(stack.env) as client:
            return await work(client, stack)

    return asyncio.run(connected())
