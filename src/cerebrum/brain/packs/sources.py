"""Ask a pack's source for its operations. It is imported only when no cached listing will do."""

import asyncio
from pathlib import Path
from typing import Any

from cerebrum import limits
from cerebrum.brain.packs.openapi import list_operations, parse_document
from cerebrum.brain.packs.operations import Listing, PackOperation, assign_names
from cerebrum.brain.packs.phrases import first_sentence, plain_text
from cerebrum.brain.packs.schemas import SchemaReader
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.tools import connection_requests, http_requests
from cerebrum.tools.config import McpServer
from cerebrum.tools.connections import Connection

_FETCH_S = 60
_MAX_FILE_BYTES = 64 * limits.MIB


async def list_server(name: str, server: McpServer, folder: Path) -> Listing:
    from cerebrum.tools.mcp.connection import McpConnection

    connection = McpConnection(name, server, folder)
    try:
        await connection.client()
    except ConnectionError as error:
        raise _unreachable(f"Its server cannot be reached: {error}.") from None
    finally:
        connection.close()
        await asyncio.wait([connection.task])
    operations = [_from_tool(name, tool) for tool in connection.tools.values()]
    assign_names(operations)
    return Listing(operations)


async def list_document(address: str | Path, connection: Connection) -> Listing:
    if isinstance(address, Path):
        content = await asyncio.to_thread(_read, address)
    else:
        content = await _fetch(address, connection)
    return await asyncio.to_thread(lambda: list_operations(parse_document(content), connection))


def _from_tool(server: str, tool: Any) -> PackOperation:
    hints = tool.annotations
    schema = SchemaReader(tool.input_schema).arguments(tool.input_schema)
    title = plain_text(tool.title or (hints and hints.title), 200)
    sentence = first_sentence(tool.description)
    return PackOperation(
        name=tool.name,
        labels=[tool.name],
        summary=sentence or title,
        details=title,
        target={"kind": "mcp", "server": server, "tool": tool.name},
        arguments={"type": "object"} | schema,
        writes=not (hints and hints.read_only_hint),
    )


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(_MAX_FILE_BYTES + 1)
    if len(content) > _MAX_FILE_BYTES:
        message = f"Its document is over the limit of {_MAX_FILE_BYTES // limits.MIB} MiB."
        raise CerebrumError(ErrorCode.LIMIT_EXCEEDED, message)
    return content


async def _fetch(url: str, connection: Connection) -> bytes:
    """Send the connection's credentials only if the document is under the connection's URL."""
    base = connection.url.partition("?")[0].rstrip("/")
    try:
        if url.startswith(f"{base}/"):
            reading = connection.model_copy(update={"methods": ["GET"]})
            path = url.removeprefix(base)
            reply = await connection_requests.send(reading, "GET", path, timeout_s=_FETCH_S)
        else:
            reply = await http_requests.exchange("GET", url, _FETCH_S, follow_redirects=True)
    except http_requests.NoResponse as error:
        raise _unreachable(f"Its document cannot be fetched: {error}.") from None
    if reply.is_too_large:
        raise _unreachable("Its document is too large to fetch. Save it, and name the file.")
    if not reply.ok:
        raise _unreachable(f"The request for its document was answered with {reply.summary}")
    return reply.body


def _unreachable(message: str) -> CerebrumError:
    return CerebrumError(ErrorCode.SERVICE_UNREACHABLE, message)
