"""Reads tools.yaml, which lists MCP servers, connections, forges and plugins' secrets."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from cerebrum import settings
from cerebrum.errors import ErrorCode, InputError
from cerebrum.settings import Environment
from cerebrum.spec import files
from cerebrum.spec.names import CONNECTION_TOOL_PREFIX, is_tool_pattern, matches_tool
from cerebrum.spec.problems import did_you_mean, quoted
from cerebrum.spec.scenario import Name, Scenario, StrictModel, walk
from cerebrum.spec.yaml.models import parse_model
from cerebrum.spec.yaml.reader import read_yaml
from cerebrum.tools.connections import Connection
from cerebrum.tools.forges import Forge
from cerebrum.util import env_references, secrets
from cerebrum.util.env_references import (
    REFERENCE,
    SECRET_HINT,
    STANDARD,
    referenced,
    reject_secrets,
)

TOOLS_FILE = "tools.yaml"


class McpServer(StrictModel):
    command: Annotated[str, Field(min_length=1)] | None = None
    args: list[str] = []
    env: dict[str, str] = Field(default={}, repr=False)
    url: str | None = Field(default=None, repr=False)
    headers: dict[str, str] = Field(default={}, repr=False)

    _holds_no_secret = field_validator("env", "headers")(reject_secrets)

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either `command` or `url`")
        if self.url is None:
            if self.headers:
                raise ValueError("`headers` go with `url`; give a command `env`")
        elif self.args or self.env:
            raise ValueError("`args` and `env` go with `command`; give a url `headers`")
        elif not self.url.startswith(("http://", "https://", "${")):
            raise ValueError("`url` must start with http:// or https://")
        return self

    @property
    def variables(self) -> set[str]:
        texts = [self.command, self.url, *self.args, *self.env.values(), *self.headers.values()]
        return referenced(filter(None, texts))

    def secret_values(self, env: Environment) -> set[str]:
        """Return the values to redact. Redacting a path or "production" would garble prompts."""
        sensitive = [self.url or "", *self.headers.values(), *self.args]
        sensitive += [text for name, text in self.env.items() if SECRET_HINT.search(name)]

        def is_plain(name: str, value: str) -> bool:
            if value.startswith("/") and os.path.exists(value):  # noqa: PTH110 (never raises)
                return True
            is_harmless = not any(f"${{{name}}}" in text for text in sensitive)
            is_word = re.fullmatch("[a-z]{1,12}", value)
            return bool(is_word and is_harmless and not SECRET_HINT.search(name))

        values = {name: env.get(name, "").strip() for name in self.variables - STANDARD}
        return {value for name, value in values.items() if not is_plain(name, value)}

    def expand(self, env: Environment) -> Self:
        """Return a copy with each ${NAME} replaced. Raise InputError if one is not set."""
        _require_variables(self, env)
        fill = partial(env_references.fill, env=env)
        expanded = {
            "command": self.command and fill(self.command),
            "args": [fill(argument) for argument in self.args],
            "env": {name: fill(value) for name, value in self.env.items()},
            "url": self.url and fill(self.url),
            "headers": {name: fill(value) for name, value in self.headers.items()},
        }
        return self.model_copy(update=expanded)


class _ToolsFile(StrictModel):
    mcp_servers: dict[Name, McpServer] | None = None
    connections: dict[Name, Connection] | None = None
    forges: dict[Name, Forge] | None = None
    secrets: list[str] | None = None
    """Variables that plugins read. They are handed to the worker, and masked everywhere."""

    @field_validator("secrets")
    @classmethod
    def _holds_names(cls, names: list[str] | None) -> list[str] | None:
        if not all(REFERENCE.fullmatch(f"${{{name}}}") for name in names or ()):
            raise ValueError("list the names of variables, such as BILLING_KEY, and no values")
        return names


def load_servers(env: Environment) -> dict[str, McpServer]:
    return _load(env).mcp_servers or {}


def load_connections(env: Environment) -> dict[str, Connection]:
    """Return the connections as they are written, with their ${NAME} references."""
    return _load(env).connections or {}


def load_forges(env: Environment) -> dict[str, Forge]:
    return _load(env).forges or {}


def secret_variables(env: Environment) -> set[str]:
    """Return the environment variables that the file refers to, which the worker needs."""
    named = {name for service in _services(env) for name in service.variables}
    return (named - STANDARD) | _plugin_variables(env)


def secret_values(env: Environment) -> set[str]:
    """Return the values of those variables that the worker must redact."""
    values = {value for service in _services(env) for value in service.secret_values(env)}
    return values | {env[name] for name in _plugin_variables(env) if name in env}


def export_plugin_secrets(env: Environment) -> None:
    """Put the `secrets` in `os.environ`, where plugins look. A running worker gets them by file."""
    for name in _plugin_variables(env):
        if value := env.get(name):
            secrets.register(value)
            os.environ[name] = value
        else:
            os.environ.pop(name, None)


def find_server(name: str, env: Environment) -> McpServer:
    """Return a server's settings, with their variables replaced."""
    servers = load_servers(env)
    if name not in servers:
        fix = did_you_mean(name, servers) or f"Add it under mcp_servers in {_config_path(env)}."
        raise InputError(
            ErrorCode.TOOL_UNAVAILABLE, f"No MCP server is named {quoted(name)}. {fix}"
        )
    return servers[name].expand(env)


def find_connection(name: str, env: Environment) -> Connection:
    """Return a connection with its variables replaced, and register its secrets."""
    connection = written_connection(name, env)
    _require_variables(connection, env)
    filled = connection.filled(env)
    if not re.match(r"https?://[^/?#]", filled.url):
        message = f"The url of the connection {quoted(name)} must start with http:// or https://."
        raise InputError(ErrorCode.INVALID_CONFIG, message)
    return filled


def written_connection(name: str, env: Environment) -> Connection:
    """Return a connection as it is written. Its variables need not be set."""
    connections = load_connections(env)
    if name not in connections:
        fix = did_you_mean(name, connections) or f"Add it under connections in {_config_path(env)}."
        raise InputError(
            ErrorCode.UNKNOWN_CONNECTION, f"No connection is named {quoted(name)}. {fix}"
        )
    return connections[name]


def connections_of(tool: str, env: Environment) -> list[str]:
    """Return the connections that a tool's name or pattern stands for, if it stands for any."""
    server = CONNECTION_TOOL_PREFIX.removesuffix(".")
    if not tool.startswith(CONNECTION_TOOL_PREFIX) or server in load_servers(env):
        return []
    known = load_connections(env) if is_tool_pattern(tool) else ()
    matching = [name for name in known if matches_tool(CONNECTION_TOOL_PREFIX + name, [tool])]
    return matching or [tool.removeprefix(CONNECTION_TOOL_PREFIX)]


def check_tools(names: Iterable[str], env: Environment) -> None:
    """Raise InputError if a tool belongs to an MCP server that is not configured."""
    for name in names:
        if "." in name and not connections_of(name, env):
            find_server(name.partition(".")[0], env)


def connections_used(scenario: Scenario, env: Environment) -> Iterator[tuple[str, str | None]]:
    """Yield each connection that the scenario names, with the method if that is fixed."""
    if scenario.notify:
        yield scenario.notify.connection, "POST"
    for level in walk(scenario.levels):
        if level.kind == "http":
            yield level.connection, level.method
        for tool in [level.tool] if level.kind == "tool" else getattr(level, "tools", ()):
            yield from ((name, None) for name in connections_of(tool, env))


def check_connections(scenario: Scenario, env: Environment) -> None:
    """Raise InputError if the scenario names a connection that it cannot use."""
    for name, method in connections_used(scenario, env):
        check_connection(name, method, env)


def check_connection(name: str, method: str | None, env: Environment) -> None:
    methods = find_connection(name, env).methods
    if method and method not in methods:
        message = f"The connection {quoted(name)} allows only {', '.join(methods)}, not {method}."
        raise InputError(ErrorCode.INVALID_CONFIG, message)


def _services(env: Environment) -> list[McpServer | Connection | Forge]:
    return [
        *load_servers(env).values(),
        *load_connections(env).values(),
        *load_forges(env).values(),
    ]


def _require_variables(service: McpServer | Connection, env: Environment) -> None:
    """Raise InputError if a variable is not set. Otherwise register the secrets."""
    if unset := sorted(name for name in service.variables if not env.get(name, "").strip()):
        raise InputError(
            ErrorCode.INVALID_CONFIG, f"{TOOLS_FILE} needs {', '.join(unset)}: export it."
        )
    for value in service.secret_values(env):
        secrets.register(value)


def _config_path(env: Environment) -> Path:
    return settings.config_dir(env) / TOOLS_FILE


def _plugin_variables(env: Environment) -> set[str]:
    return set(_load(env).secrets or ()) - STANDARD


def _load(env: Environment) -> _ToolsFile:
    """The file is read each time, and parsed when it changes."""
    path = _config_path(env)
    if not os.path.lexists(path):
        return _ToolsFile()
    return _parse(path, files.read_bytes(path, ErrorCode.INVALID_CONFIG))


@lru_cache(maxsize=8)
def _parse(path: Path, content: bytes) -> _ToolsFile:
    return parse_model(read_yaml(content, str(path)), _ToolsFile, ErrorCode.INVALID_CONFIG)
