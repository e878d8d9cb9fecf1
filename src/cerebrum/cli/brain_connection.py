"""Connect the routing commands to the stack."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import TYPE_CHECKING, TypeVar

from cerebrum.cli import output
from cerebrum.settings import Environment

if TYPE_CHECKING:
    from cerebrum.brain.client import BrainClient

T = TypeVar("T")


def effective_settings() -> Environment:
    """Return the running stack's variables, overridden by this command's own."""
    from cerebrum.stack import control

    stack = control.running(os.environ)
    return {**(stack.env if stack else {}), **{k: v for k, v in os.environ.items() if v}}


def with_brain(work: Callable[[BrainClient, Environment], Awaitable[T]]) -> T:
    from cerebrum.brain.client import BrainClient
    from cerebrum.knowledge.config import KnowledgeSetup
    from cerebrum.stack import control

    # Validate the settings here, as a running stack would silently ignore invalid ones.
    KnowledgeSetup.read(effective_settings())
    env = control.ensure_up(os.environ, starts_jobs=False, say=output.note).env

    async def run() -> T:
        async with aclosing(BrainClient(env)) as client:
            return await work(client, env)

    try:
        return asyncio.run(run())
    except KeyboardInterrupt:
        output.note("\nInterrupted. What was queued is kept.")
        sys.exit(output.EXIT_INTERRUPTED)
