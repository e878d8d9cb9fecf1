"""Calls tools as a worker does, without a stack."""

import json

from cerebrum.plugins.loader import Plugins
from cerebrum.tools.base import ToolContext
from cerebrum.tools.toolbox import Toolbox


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self.toolbox = Toolbox()
        self.plugins = Plugins()
        self.env = {"CEREBRUM_CONFIG_DIR": str(folder)}
        self.timeout_s = 60

    def serve(self, **servers):
        (self.folder / "tools.yaml").write_text(json.dumps({"mcp_servers": servers}))

    async def find(self, name):
        return await self.toolbox.find(name, self.plugins, self.env)

    async def call(self, name, /, **arguments):
        tool = await self.find(name)
        return await tool.run(
            arguments, ToolContext("default", self.env, self.timeout_s, None, None)
        )

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.toolbox.aclose()
