"""How a command connects: it starts the stack if needed, then runs with a job client."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

import click

from cerebrum import settings
from cerebrum.cli import output
from cerebrum.errors import InputError
from cerebrum.util.text import storable

if TYPE_CHECKING:
    from cerebrum.jobs.client import JobClient
    from cerebrum.stack.control import Stack

T = TypeVar("T")


class _StorableText(click.ParamType[str]):
    """A text argument that is safe to store, even if the shell passed invalid UTF-8."""

    name = "text"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return storable(value)


TEXT = _StorableText()


def config_is_valid() -> bool:
    """Return False, with a warning, if the running stack's configuration has an invalid edit."""
    from cerebrum.llm.config import load_config
    from cerebrum.stack import control

    stack = control.running(os.environ)
    if stack is None:
        return True
    folder = settings.config_dir(stack.env)
    if folder == settings.config_dir({**stack.env, **os.environ}):
        try:
            load_config(folder)
        except InputError as error:
            output.warn(f"the last good configuration stays in use.\n{error}")
            return False
    return True


def with_client(
    work: Callable[[JobClient, Stack], Awaitable[T]], *, starts_jobs: bool = False
) -> T:
    from cerebrum.stack import control

    return run_on_stack(
        control.ensure_up(os.environ, starts_jobs=starts_jobs, say=output.note), work
    )


def run_on_stack(stack: Stack, work: Callable[[JobClient, Stack], Awaitable[T]]) -> T:
    import asyncio

    from cerebrum.jobs.client import connect

    async def run() -> T:
        async with connect(stack.env) as client:
            return await work(client, stack)

    return asyncio.run(run())
