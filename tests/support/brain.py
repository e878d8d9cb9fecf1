"""Helpers for the shared stack's Brain, whose patterns work without the inference role."""

import json

from tests.support.engine import unique
from tests.support.provider import Handler, LoopbackServer


class Brain:
    def __init__(self, engine):
        self.engine = engine
        self.file = engine.config / "capabilities.yaml"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.file.unlink(missing_ok=True)

    def offer(self, **entries):
        """Write the registry. A bare target gets a pattern of its id, then an argument `x`."""
        listed = [
            {"id": name, "description": name, "patterns": [rf"^{name}\b ?(?P<x>[\s\S]+)?"]}
            | (entry if "target" in entry else {"target": entry})
            for name, entry in entries.items()
        ]
        self.file.write_text(json.dumps({"capabilities": listed}))

    async def start(self, text, **fields):
        return await self.engine.start_raw("brain", {"prompt": text, **fields})

    async def ask(self, text, **fields):
        return await (await self.start(text, **fields)).ended()

    async def reply(self, text, **fields):
        return (await self.ask(text, **fields)).output["reply"]

    def plugin(self, source):
        """Save a module in the plugins folder, and return its name."""
        name = unique("module")
        (self.engine.scenarios / "plugins" / f"{name}.py").write_text(source)
        return name


class Service(LoopbackServer):
    """Set `answers[start of a path]` to a status and a body. A status of None never answers."""

    def __init__(self):
        super().__init__(_Recorder)
        self.answers = {}
        self.asked = []
        self.headers = {}


class _Recorder(Handler):
    def do_GET(self):
        self.server.asked.append((self.command, self.path, json.loads(self.read_body() or "null")))
        self.server.headers = self.headers
        matches = (
            answer for start, answer in self.server.answers.items() if self.path.startswith(start)
        )
        status, body = next(matches, (404, {"error": "not registered"}))
        return self.server.closing.wait() if status is None else self.reply(status, body)

    do_POST = do_GET
