"""A mock of Vercel's deployments API and of a deploy hook."""

import base64
import json
import time
from urllib.parse import parse_qsl, urlsplit

from tests.support.provider import Handler, LoopbackServer

TOKEN = "vercel-stand-in-token"
HOOK_ID = "s3cretHookId"
HOOK_PATH = f"/v1/integrations/deploy/prj_1/{HOOK_ID}"


class Vercel(LoopbackServer):
    """The mock server. `api_env` or `hook_env` has the variables that point Cerebrum at it."""

    def __init__(self):
        super().__init__(_VercelHandler)
        self.posts = []
        """The query and body of each POST."""
        self.deployments = []
        self.projects = {}
        """Each project's deployments, by its name. A name may hold an HTTP status instead."""
        self.states = ["BUILDING", "READY"]
        """The reply to each status poll: a state or an HTTP status. The last one repeats."""
        self.refusal = None
        """An HTTP status for every POST, or "drop" to deploy and then hang up."""
        self.hold = None
        """An event that a POST waits for, after deploying."""
        self.api_env = {"VERCEL_TOKEN": TOKEN, "VERCEL_API_URL": self.url}
        self.hook_env = {"VERCEL_DEPLOY_HOOK_URL": self.url + HOOK_PATH, "VERCEL_API_URL": self.url}

    @property
    def files(self):
        """The files of the last POST."""
        return {f["file"]: base64.b64decode(f["data"]) for f in self.posts[-1][1]["files"]}

    def deploy(self, meta, age_s=0):
        number = len(self.deployments) + 1
        made = {"id": f"dpl_{number}", "url": f"site-{number}.vercel.app", "readyState": "QUEUED"}
        self.deployments.append(made | {"meta": meta, "createdAt": int(time.time() - age_s) * 1000})
        return self.deployments[-1]


class _VercelHandler(Handler):
    def do_POST(self):
        server, url, body = self.server, urlsplit(self.path), json.loads(self.read_body() or "{}")
        server.posts.append((dict(parse_qsl(url.query)), body))
        if isinstance(server.refusal, int):
            return self._error(server.refusal, f"Cannot serve {url.path}")
        if url.path == HOOK_PATH:
            created = server.deploy({"deployHookId": HOOK_ID})["createdAt"]
            answer = 201, {"job": {"id": "job_1", "state": "PENDING", "createdAt": created}}
        elif url.path != "/v13/deployments":
            return self._error(404, "Not found")
        elif self.headers["authorization"] != f"Bearer {TOKEN}":
            return self._error(403, "Not authorized")
        else:
            earlier = server.projects.setdefault(body["name"], [])
            answer = 200, server.deploy(body.get("meta", {}))
            answer[1]["target"] = body.get("target") if earlier else "production"
            earlier.append(answer[1])
        if server.hold:
            server.hold.wait()
        if server.refusal == "drop":
            raise ConnectionError
        return self.reply(*answer)

    def do_GET(self):
        server, path = self.server, urlsplit(self.path).path
        if self.headers["authorization"] != f"Bearer {TOKEN}":
            return self._error(403, "Not authorized")
        if path.startswith("/v9/projects/"):
            name = path.rpartition("/")[2]
            if isinstance(made := server.projects.get(name, 404), int):
                return self._error(made, "Project not found")
            return self.reply(200, {"id": "prj_1", "name": name, "latestDeployments": made[::-1]})
        if path == "/v6/deployments":
            listed = [{"uid": d["id"], **d, "id": None} for d in reversed(server.deployments)]
            return self.reply(200, {"deployments": listed})
        for found in server.deployments:
            if path == f"/v13/deployments/{found['id']}":
                state = server.states.pop(0) if server.states[1:] else server.states[0]
                if isinstance(state, int):
                    return self._error(state, "Try again")
                found["readyState"] = state
                why = {"errorMessage": "The build exited with 1"} if state == "ERROR" else {}
                return self.reply(200, found | why)
        return self._error(404, "Not found")

    def _error(self, status, message):
        self.reply(status, {"error": {"code": "error", "message": message}})
