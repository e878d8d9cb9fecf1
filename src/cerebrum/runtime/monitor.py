"""A role's own port, for whoever runs it: /health, /ready and /metrics."""

from __future__ import annotations

import asyncio
import json
import socket
import threading
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from cerebrum import settings
from cerebrum.client import Client
from cerebrum.errors import CerebrumError, InputError
from cerebrum.runtime import serving
from cerebrum.store.database import Database
from cerebrum.telemetry import metrics

_HOST, _PORT = "CEREBRUM_METRICS_HOST", "CEREBRUM_METRICS_PORT"
_PROBE_S = 3
_STUCK_S = 10


@asynccontextmanager
async def monitored(role: str, env: settings.Environment, offset: int) -> AsyncIterator[None]:
    """`offset` keeps apart the roles that were started with one set of variables."""
    if _PORT not in env:
        yield
        return
    async with Database(env["DATABASE_URL"], patient=False) as database:
        with _listen(env, offset, _Routes(role, Client(database, env))) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield
            finally:
                server.shutdown()


class _Routes:
    """They run on the role's event loop, so one that is stuck answers none of them."""

    def __init__(self, role: str, client: Client) -> None:
        self.loop = asyncio.get_running_loop()
        self._role = role
        self._client = client
        self._scraping = asyncio.Lock()

    async def get(self, path: str) -> tuple[int, str, bytes]:
        if path in ("/health", "/healthz"):
            return _json(200, status="ok")
        if path in ("/ready", "/readyz"):
            probes = (self._client.database.rows("SELECT 1"), self._client.check_temporal())
            postgres, temporal = await asyncio.gather(*map(_answers, probes))
            checks = {"serving": serving.ready.is_set(), "postgres": postgres, "temporal": temporal}
            if all(checks.values()):
                return _json(200, status="ok", services=checks)
            return _json(503, status="unavailable", services=checks)
        if path != "/metrics":
            return _json(404, status="not_found")
        async with self._scraping:
            if self._role == "api" and serving.ready.is_set():
                await _answers(metrics.take_stock(self._client.database))
            return 200, CONTENT_TYPE_LATEST, generate_latest()


def _listen(env: settings.Environment, offset: int, routes: _Routes) -> ThreadingHTTPServer:
    host = env.get(_HOST, "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        timeout = _STUCK_S

        def do_GET(self) -> None:
            asked = routes.get(self.path.partition("?")[0])
            try:
                reply = asyncio.run_coroutine_threadsafe(asked, routes.loop).result(_STUCK_S)
            except TimeoutError:
                reply = _json(503, status="stuck")
            with suppress(OSError):
                self.send_response(reply[0])
                self.send_header("Content-Type", reply[1])
                self.end_headers()
                self.wfile.write(reply[2])

        def log_message(self, format: str, *args: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        return Server((host, int(env[_PORT]) + offset), Handler)
    except (OSError, OverflowError, ValueError) as error:
        message = f"metrics cannot be served on {host}: {error}. Check {_HOST} and {_PORT}."
        raise InputError("invalid_config", message) from None


def _json(code: int, /, **body: object) -> tuple[int, str, bytes]:
    return code, "application/json", json.dumps(body).encode()


async def _answers(probe: Awaitable[object]) -> bool:
    with suppress(CerebrumError, TimeoutError):
        await asyncio.wait_for(probe, _PROBE_S)
        return True
    return False
