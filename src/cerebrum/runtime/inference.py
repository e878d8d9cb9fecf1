"""The inference role."""

from __future__ import annotations

import asyncio

from cerebrum import settings


async def serve(env: settings.Environment) -> None:
    await asyncio.Event().wait()
