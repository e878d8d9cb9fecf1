"""How a command reaches its jobs: start the stack if need be, and connect."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

import click

from cerebrum import settings
from cerebrum.cli import output
from cerebrum.errors import InputError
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


def config_is_sound() -> bool:
    """False, with a warning, if a running stack has refused an edit to its configuration."""
    from cerebrum.models.config import load_config
    from cerebrum.stack import control

    stack = control.running(os.environ)
    if stack is None:
        return True
    folder = settings.config_dir(stack.env)
    if folder == settings.config_dir({**stack.env, **os.environ}):
        try:
            load_config(folder)
        except InputError as error:
            output.note(f"warning: the last good configuration stays in use.\n{error}", "yellow")
            return False
    return True


def with_client(work: Callable[[Client, Stack], Awaitable[T]], *, starts_jobs: bool = False) -> T:
    from cerebrum.stack import control

    return on_stack(control.ensure_up(os.environ, starts_jobs=starts_jobs, say=output.note), work)


def on_stack(stack: Stack, work: Callable[[Client, Stack], Awaitable[T]]) -> T:
    from cerebrum.client import connect

    async def connected() -> T:
        async with connect(stack.env) as client:
            return await work(client, stack)

    return asyncio.run(connected())
