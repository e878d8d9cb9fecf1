"""The small MCP server over HTTP, behind a gateway that can fail."""

import json

from tests.support import mcp_server
from tests.support.provider import Handler, LoopbackServer


class HttpServer(LoopbackServer):
    """`statuses[method]` lists the HTTP errors that the next such requests get."""

    def __init__(self):
        super().__init__(_Handler)
        self.asked = []
        self.statuses = {}


class _Handler(Handler):
    def do_GET(self):
        self.reply(405, "No stream here.")

    def do_POST(self):
        asked = json.loads(self.read_body())
        self.server.asked.append(asked["method"])
        if statuses := self.server.statuses.get(asked["method"]):
            self.reply(statuses.pop(0), "Try later.")
        elif "id" in asked:
            answer = mcp_server.answer(asked["method"], asked.get("params") or {})
            self.reply(200, {"jsonrpc": "2.0", "id": asked["id"], **answer})
        else:
            self.reply(202, b"")
