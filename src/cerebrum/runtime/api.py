"""The api role: it serves HTTP."""

from __future__ import annotations

import asyncio
import logging
import resource
import signal
import socket
from contextlib import suppress

from cerebrum import settings
from cerebrum.api.app import create_server
from cerebrum.api.backend import Backend, whole_number
from cerebrum.errors import InputError
from cerebrum.runtime import serving
from cerebrum.store.blobs import Blobs
from cerebrum.store.database import Database

_log = logging.getLogger("cerebrum.worker")
_HOST, _PORT = "127.0.0.1", 8080


async def serve(env: settings.Environment) -> None:
    _allow_more_connections()
    async with Database(env["DATABASE_URL"], patient=False, size=10) as database:
        server = create_server(Backend(database))
        await serving.connect(database, Blobs(database))
        listener = _listen(env)
        for number in (signal.SIGTERM, signal.SIGINT):
            # Once it has drained, uvicorn sends the signal again, to the handler that it found.
            signal.signal(number, server.handle_exit)
        running = asyncio.create_task(server.serve([listener]))
        while not (server.started or running.done()):
            await asyncio.sleep(0.01)
        if server.started:
            _log.info("Serving HTTP on %s port %d.", *listener.getsockname()[:2])
            serving.announce_ready()
        await running


def _allow_more_connections() -> None:
    """The usual soft limit of 1,024 open files is a few hundred streams."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))


def _listen(env: settings.Environment) -> socket.socket:
    host = env.get("CEREBRUM_API_HOST", _HOST)
    port = whole_number(env, "CEREBRUM_API_PORT", _PORT)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(
            "invalid_config",
            f"the API cannot listen on {host} port {port}: {error}. "
            "Check CEREBRUM_API_HOST and CEREBRUM_API_PORT.",
        ) from None
    # Connections inherit it. Without it, each reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
