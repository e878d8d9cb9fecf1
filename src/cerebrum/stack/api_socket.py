"""The API's listening socket. The supervisor holds it, so connections wait while the API starts."""

import asyncio
import select
import socket
from contextlib import closing, suppress

from cerebrum.errors import ErrorCode
from cerebrum.stack.endpoints import LOOPBACK
from cerebrum.stack.ollama_proxy import send_503

_BACKLOG = 2_048


class ApiSocket:
    def __init__(self, port: int) -> None:
        self._port = port
        self._listener: socket.socket | None = None
        self._refusals: set[asyncio.Task[None]] = set()

    def open(self) -> socket.socket:
        if self._listener is None:
            self._listener = socket.create_server((LOOPBACK, self._port), backlog=_BACKLOG)
            self._listener.setblocking(False)
        return self._listener

    def needs_api(self) -> bool:
        """Whether a connection is waiting, or the port is taken, which a start then reports."""
        try:
            return bool(select.select([self.open()], [], [], 0)[0])
        except OSError:
            return True

    def refuse_waiting(self, message: str) -> None:
        """Answer 503 to the connections that wait for an API that does not start."""
        with suppress(OSError):
            while self._listener:
                task = asyncio.create_task(_refuse(self._listener.accept()[0], message))
                self._refusals.add(task)
                task.add_done_callback(self._refusals.discard)

    def close(self) -> None:
        if self._listener:
            self._listener.close()
        self._listener = None


async def _refuse(connection: socket.socket, message: str) -> None:
    with suppress(OSError):
        reader, writer = await asyncio.open_connection(sock=connection)
        with closing(writer):
            await send_503(reader, writer, {"code": ErrorCode.STACK_FAILED, "message": message})
