"""A TCP proxy in front of Ollama, so that Ollama is installed and started only on first use."""

import asyncio
import json
from asyncio import StreamReader, StreamWriter
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

from cerebrum.errors import CerebrumError
from cerebrum.limits import KIB
from cerebrum.stack.endpoints import LOOPBACK

_CHUNK_BYTES = 256 * KIB
_LINGER_S = 5


async def start_proxy(port: int, get_port: Callable[[], Awaitable[int]]) -> asyncio.Server:
    """Forward each connection to the port that `get_port` returns, or answer 503 with its error."""

    async def serve(reader: StreamReader, writer: StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            try:
                target = await get_port()
                inner_reader, inner_writer = await asyncio.open_connection(LOOPBACK, target)
            except (CerebrumError, OSError) as error:
                await send_503(reader, writer, f"The local Ollama is not available. {error}")
                return
            with closing(inner_writer):
                requests = asyncio.create_task(_pipe(reader, inner_writer))
                await _pipe(inner_reader, writer)
                requests.cancel()

    return await asyncio.start_server(serve, LOOPBACK, port)


async def _pipe(reader: StreamReader, writer: StreamWriter) -> None:
    with suppress(OSError):
        while chunk := await reader.read(_CHUNK_BYTES):
            writer.write(chunk)
            await writer.drain()
    with suppress(OSError):
        writer.write_eof()  # lets Ollama see that the client has gone


async def send_503(reader: StreamReader, writer: StreamWriter, error: object) -> None:
    body = json.dumps({"error": error}).encode()
    writer.write(
        b"HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\n"
        b"Content-Length: %d\r\nConnection: close\r\n\r\n%b" % (len(body), body)
    )
    # Closing with the request unread would reset the connection and lose the answer.
    async with asyncio.timeout(_LINGER_S):
        while await reader.read(_CHUNK_BYTES):
            pass
