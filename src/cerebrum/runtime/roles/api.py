"""The api role, which serves HTTP."""

import asyncio
import logging
import resource
import signal
import socket
from contextlib import suppress
from typing import Any

from cerebrum import settings
from cerebrum.api.app import create_server
from cerebrum.api.backend import Backend, positive_int
from cerebrum.errors import ErrorCode, InputError
from cerebrum.runtime import lifecycle
from cerebrum.runtime.idle import IdleTimer
from cerebrum.store.blobs import BlobStore
from cerebrum.store.database import Database
from cerebrum.util.on_demand import SOCKET_VARIABLE

_log = logging.getLogger("cerebrum.worker")
_HOST, _PORT = "127.0.0.1", 8080


async def serve(env: settings.Environment) -> None:
    _raise_file_limit()
    async with Database(env["DATABASE_URL"], retry_forever=False, size=10) as database:
        server = create_server(backend := Backend(database))
        await lifecycle.connect(database, BlobStore(database))
        idle = IdleTimer("api", env)
        listener = _CountedListener(_listen(env), idle)
        for number in (signal.SIGTERM, signal.SIGINT):
            # After draining, uvicorn raises the signal again with the previous handler restored.
            signal.signal(number, server.handle_exit)
        running = asyncio.create_task(server.serve([listener]))
        while not (server.started or running.done()):
            await asyncio.sleep(0.01)
        if server.started:
            _log.info("Serving HTTP on %s port %d.", *listener.getsockname()[:2])
            lifecycle.announce_ready()
        clearing = asyncio.create_task(backend.workspaces.drop_erased_forever())

        async def rest_when_idle() -> None:
            await idle.wait_until_idle(lambda: bool(server.server_state.connections))
            # At once, so that a new connection stays in the supervisor's socket for the next API.
            asyncio.get_running_loop().remove_reader(listener)
            server.should_exit = True

        resting = asyncio.create_task(rest_when_idle())
        await running
        clearing.cancel()
        resting.cancel()


class _CountedListener(socket.socket):
    """Counts a connection as work from the moment it is accepted, before the server lists it."""

    def __init__(self, listener: socket.socket, idle: IdleTimer) -> None:
        super().__init__(listener.family, listener.type, listener.proto, listener.detach())
        self._idle = idle

    def accept(self) -> tuple[socket.socket, Any]:
        self._idle.reset()
        connection, address = super().accept()
        # Without this, each reply's body waits 40 ms behind its headers.
        with suppress(OSError):  # The client has already gone.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection, address


def _raise_file_limit() -> None:
    """Raise the limit on open files: the usual 1,024 allows only a few hundred streams."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))


def _listen(env: settings.Environment) -> socket.socket:
    if descriptor := env.get(SOCKET_VARIABLE):
        inherited = socket.socket(fileno=int(descriptor))
        inherited.set_inheritable(False)
        return inherited
    host = env.get("CEREBRUM_API_HOST", _HOST)
    port = positive_int(env, "CEREBRUM_API_PORT", _PORT)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(
            ErrorCode.INVALID_CONFIG,
            f"the API cannot listen on {host} port {port}: {error}. "
            "Check CEREBRUM_API_HOST and CEREBRUM_API_PORT.",
        ) from None
