"""Loopback stand-ins for Ollama's own API and for the Hugging Face hub."""

import hashlib
import json
import threading

from tests.support.provider import Handler, LoopbackServer, Provider, ProviderHandler


class OllamaHandler(ProviderHandler):
    def do_GET(self):
        if self.path in ("/api/tags", "/api/ps"):
            listed = [
                {"name": f"{name}:latest", "digest": str(id(recipe))}
                | {"context_length": self.server.window}
                for name, recipe in self.server.models.items()
            ]
            self.reply(200, {"models": listed})
        else:
            super().do_GET()

    def do_POST(self):
        if self.path.startswith("/api/blobs/"):
            self.server.blobs[self.path.removeprefix("/api/blobs/")] = self.read_body()
            self.reply(201, "")
        elif self.path == "/api/create":
            self.server.recipes.append(json.loads(self.read_body()))
            self.reply(200, {"status": "success"})
        elif self.path == "/api/show":
            recipe = self.server.models[json.loads(self.read_body())["model"]]
            lines = (f"{name:30} {value}" for name, value in recipe.get("parameters", {}).items())
            self.reply(200, {"template": recipe.get("template"), "parameters": "\n".join(lines)})
        else:
            super().do_POST()


class Ollama(Provider):
    def __init__(self):
        super().__init__(handler=OllamaHandler)
        self.blobs = {}
        self.recipes = []
        self.window = 4096

    @property
    def models(self):
        return {recipe["model"]: recipe for recipe in self.recipes}


class HubHandler(Handler):
    def do_GET(self):
        self.server.requests.append((self.command, self.path))
        self.server.open.wait()
        content = self.server.files.get(self.path.rpartition("/")[2])
        if content is None:
            self.reply(403, {"error": "Forbidden"})
        else:
            tag = hashlib.sha256(content).hexdigest()
            self.reply(200, content, {"etag": f'"{tag}"', "x-repo-commit": "a" * 40})

    do_HEAD = do_GET


class Hub(LoopbackServer):
    """Serves `files` from any repository, while `open` is set."""

    def __init__(self):
        super().__init__(HubHandler)
        self.files = {}
        self.requests = []
        self.open = threading.Event()
        self.open.set()
