"""The API, served in this process on a loopback port, against an engine's stack."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager

import httpx2

from cerebrum.api.app import create_server
from cerebrum.api.backend import Backend
from cerebrum.store.database import Database
from tests.support.engine import unique
from tests.support.stack import until

ANSWER = "levels: [{id: say}]"
GATED = """
levels:
  - {id: ask, kind: human_approval, prompt: "Send it?", metadata: {approver_role: lead}}
"""


@asynccontextmanager
async def served(engine, port=0, **variables):
    env = {**engine.stack.env, "CEREBRUM_HOME": str(engine.home.path), **variables}
    env.setdefault("CEREBRUM_API_RATE", "1000000")
    async with Database(env["DATABASE_URL"], retry_forever=False, size=4) as database:
        backend = Backend(database, lambda: env)
        server = create_server(backend)
        listener = socket.create_server(("127.0.0.1", port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        running = asyncio.create_task(server.serve([listener]))
        await until(lambda: server.started or running.done())
        try:
            async with httpx2.AsyncClient(base_url=url, timeout=90, trust_env=False) as http:
                yield Api(url, http, backend, server)
        finally:
            server.should_exit = True
            await running


class Api:
    def __init__(self, url, http, backend, server):
        self.url, self.http, self.backend, self.server = url, http, backend, server

    async def user(self, *roles, tenant=None, owner="ana", lifetime=None):
        """Return a user with a new token, by default in a new tenant."""
        created = await self.backend.tokens.create(tenant or unique("t"), roles, owner, lifetime)
        return User(self.http, *created)


class User:
    def __init__(self, http, secret, token):
        self.secret, self.token, self.tenant = secret, token, token.tenant
        self.headers = {"Authorization": f"Bearer {secret}"}
        self._http = http

    async def request(self, method, path, headers=None, **options):
        headers = self.headers | (headers or {})
        return await self._http.request(method, path, headers=headers, **options)

    async def get(self, path, **params):
        reply = await self.request("GET", path, params=params)
        assert reply.status_code == 200, reply.text
        return reply.json()

    async def post(self, path, headers=None, **body):
        return await self.request("POST", path, headers, content=json.dumps(body))

    async def start(self, scenario, prompt="hello", **fields):
        reply = await self.post("/v1/jobs", scenario=scenario, prompt=prompt, **fields)
        assert reply.status_code == 201, reply.text
        return reply.json()["job_id"]

    async def reaches(self, job_id, status):
        async def poll():
            job = await self.get(f"/v1/jobs/{job_id}")
            assert job["status"] in (status, "running", "waiting"), job
            return job["status"] == status and job

        return await until(poll)

    @asynccontextmanager
    async def stream(self, job_id, last_id=None):
        """Yield the frames of a job's stream, as `{id, event, data}`."""

        async def frames(lines):
            frame = {}
            async for line in lines:
                if line:
                    frame.update([line.split(": ", 1)])
                    continue
                if "data" in frame:
                    yield frame | {"data": json.loads(frame["data"])}
                frame = {}

        headers = self.headers | ({"Last-Event-ID": last_id} if last_id else {})
        async with self._http.stream("GET", f"/v1/jobs/{job_id}/stream", headers=headers) as reply:
            assert reply.status_code == 200
            yield frames(reply.aiter_lines())


def error_of(reply):
    return reply.status_code, reply.json()["error"]["code"]
