"""The supervised services: how each is started, and how to tell that it is ready."""

import http.client
import json
import os
import socket
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from cerebrum.programs.conda import PROGRAMS, cache_dir
from cerebrum.settings import TASK_TIMEOUT
from cerebrum.stack.api_socket import ApiSocket
from cerebrum.stack.endpoints import LOOPBACK, SERVERS, Endpoints
from cerebrum.stack.home import Home, read_json, sync_folder, write_private
from cerebrum.stack.state import SECONDARY_ROLES
from cerebrum.util.on_demand import (
    ON_DEMAND_VARIABLE,
    SOCKET_VARIABLE,
    DemandFiles,
    always_on_roles,
)
from cerebrum.util.worker_roles import disabled_roles

_PROBE_TIMEOUT_S = 2
_RETENTION_DAYS = 3650
_SEARCH_ATTRIBUTES = {
    "CerebrumScenario": "Keyword",
    "CerebrumTenant": "Keyword",
    "CerebrumWaiting": "Bool",
}
_TEMPORAL_TUNING = {
    # The default poll rate delays each activity by about 100 ms.
    "history.transferProcessorMaxPollRPS": "2000",
    "system.enableActivityEagerExecution": "true",
    "matching.enableFairness": "true",
    "matching.enableMigration": "true",  # or tasks queued before fairness was on are never run
    # A workflow is deleted only once its closing is acknowledged, by default every 30 s.
    "history.transferProcessorUpdateAckInterval": '"1s"',
    # For jobs that Temporal's own clients start.
    "history.defaultWorkflowTaskTimeout": f'"{TASK_TIMEOUT.seconds}s"',
}


def server_env(**extra: str) -> dict[str, str]:
    """Return a minimal environment, so that no keys, PG* or TEMPORAL_* reach a server."""
    return {"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC", **extra}


@dataclass(frozen=True)
class LaunchSpec:
    command: Sequence[str | Path]
    folder: Path
    env: Mapping[str, str] = field(default_factory=server_env)
    uid: int | None = None
    umask: int = 0o077
    pass_fds: Sequence[int] = ()


class StackService(ABC):
    name: str

    def __init__(self, home: Home, endpoints: Endpoints) -> None:
        self.home = home
        self.endpoints = endpoints

    @abstractmethod
    def prepare(self) -> LaunchSpec:
        """Write the files that a start needs, and return how to launch the process."""

    @abstractmethod
    def is_ready(self, pid: int) -> bool:
        """Whether the process is serving. An OSError also means that it is not yet."""

    def is_wanted(self) -> bool:
        """Whether a service that has no process should be started."""
        return True

    def stopped_to_rest(self) -> bool:
        """Whether a process that was ready has ended because it was idle."""
        return False

    @property
    def port(self) -> int:
        return self.endpoints.ports[self.name]


class TemporalService(StackService):
    name = "temporal"

    @property
    def _incomplete_marker(self) -> Path:
        """The marker of a database that has never served. Temporal cannot repair one."""
        return self.home.path / self.name / "unfinished"

    def prepare(self) -> LaunchSpec:
        folder, ports = self.home.folder(self.name), self.endpoints.ports
        if self._incomplete_marker.exists() or not (folder / "temporal.db").exists():
            self._incomplete_marker.touch()
            for part in folder.glob("temporal.db*"):
                part.unlink()
        options = [
            f"--ip={LOOPBACK}",
            f"--port={self.port}",
            f"--ui-port={ports['temporal_ui']}",
            f"--http-port={ports['temporal_http']}",
            "--db-filename=temporal.db",
            "--sqlite-pragma=journal_mode=WAL",
            *(f"--dynamic-config-value={key}={value}" for key, value in _TEMPORAL_TUNING.items()),
            *(f"--search-attribute={key}={kind}" for key, kind in _SEARCH_ATTRIBUTES.items()),
        ]
        return LaunchSpec(
            [PROGRAMS[self.name].binary, "server", "start-dev", *options],
            folder,
            server_env(HOME=str(folder), TEMPORAL_VERSION_CHECK_DISABLED="1"),
        )

    def is_ready(self, pid: int) -> bool:
        """Whether Temporal accepts a long retention. By default it keeps jobs for a day."""
        update = {"config": {"workflowExecutionRetentionTtl": f"{_RETENTION_DAYS * 86_400}s"}}
        port = self.endpoints.ports["temporal_http"]
        if not _responds_ok(port, "POST", "/api/v1/namespaces/default/update", json.dumps(update)):
            return False
        self._incomplete_marker.unlink(missing_ok=True)
        # If a power cut restored the marker, a database with real jobs would be deleted.
        sync_folder(self._incomplete_marker.parent)
        return True


class RedisService(StackService):
    name = "redis"

    def prepare(self) -> LaunchSpec:
        folder = self.home.folder(self.name)
        settings = (
            f"bind {LOOPBACK}",
            f"port {self.port}",
            f"requirepass {self.endpoints.redis_password}",
            "appendonly yes",
            "appendfsync always",  # or a job that was pushed could be lost to a kill
            'save ""',
        )
        write_private(folder / "redis.conf", "\n".join(settings) + "\n")
        return LaunchSpec([PROGRAMS[self.name].binary, "./redis.conf"], folder)

    def is_ready(self, pid: int) -> bool:
        with socket.create_connection((LOOPBACK, self.port), _PROBE_TIMEOUT_S) as connection:
            connection.sendall(f"AUTH {self.endpoints.redis_password}\r\nPING\r\n".encode())
            with connection.makefile("rb") as replies:
                return (replies.readline(), replies.readline()) == (b"+OK\r\n", b"+PONG\r\n")


class OllamaService(StackService):
    name = "ollama"

    def prepare(self) -> LaunchSpec:
        folder = self.home.folder(self.name)
        env = server_env(
            HOME=str(folder),  # keeps its identity key out of the user's ~/.ollama
            OLLAMA_HOST=self.endpoints.address(self.name),
            OLLAMA_MODELS=str(cache_dir() / "ollama-models"),
            OLLAMA_NO_CLOUD="1",
            OLLAMA_NOPRUNE="1",  # an unreferenced blob may be another home's import under way
        )
        return LaunchSpec([PROGRAMS[self.name].binary, "serve"], folder, env)

    def is_ready(self, pid: int) -> bool:
        return _responds_ok(self.port, "GET", "/api/version")


class WorkerService(StackService):
    """One role of the worker. The jobs role's process is named "worker"."""

    def __init__(self, home: Home, endpoints: Endpoints, role: str) -> None:
        super().__init__(home, endpoints)
        self.role = role
        self.name = "worker" if role == "jobs" else role
        self._ready_file = home.run_dir / f"{self.name}.ready"
        self._demand = DemandFiles(home.run_dir)
        self._on_demand = roles_to_start_on_demand(os.environ)

    def prepare(self) -> LaunchSpec:
        self._ready_file.unlink(missing_ok=True)
        forwarded = read_json(self.home.env_file)
        replaced = [variable for variable in SERVERS.values() if forwarded.get(variable)]
        env = {
            **os.environ,
            **{k: v for k, v in self.endpoints.variables().items() if k not in replaced},
            "CEREBRUM_ENV_FILE": str(self.home.env_file),
            "CEREBRUM_READY_FILE": str(self._ready_file),
            "CEREBRUM_API_HOST": LOOPBACK,
            "CEREBRUM_API_PORT": str(self.endpoints.ports["api"]),
            ON_DEMAND_VARIABLE: " ".join(self._on_demand),
            "PYTHONUNBUFFERED": "1",
        }
        if "TEMPORAL_ADDRESS" not in replaced:
            env["CEREBRUM_TEMPORAL_UI"] = f"http://{self.endpoints.address('temporal_ui')}"
        command = [sys.executable, "-P", "-m", "cerebrum.runtime.worker", self.role]
        return LaunchSpec(command, self.home.path, env, umask=-1)

    def is_ready(self, pid: int) -> bool:
        return self._ready_file.exists()

    def is_wanted(self) -> bool:
        return self.role not in self._on_demand or self._demand.is_requested(self.role)

    def stopped_to_rest(self) -> bool:
        return self.role in self._on_demand and not self._ready_file.exists()


class ApiService(WorkerService):
    """The api role, which a connection to its port also starts."""

    def __init__(self, home: Home, endpoints: Endpoints, api_socket: ApiSocket) -> None:
        super().__init__(home, endpoints, "api")
        self._socket = api_socket

    def prepare(self) -> LaunchSpec:
        launch, descriptor = super().prepare(), self._socket.open().fileno()
        env = {**launch.env, SOCKET_VARIABLE: str(descriptor)}
        return replace(launch, env=env, pass_fds=[descriptor])

    def is_wanted(self) -> bool:
        return self._socket.needs_api() or super().is_wanted()


def secondary_roles(env: Mapping[str, str]) -> list[str]:
    """Return the secondary roles to start: all except those in CEREBRUM_WITHOUT."""
    return [role for role in SECONDARY_ROLES if role not in disabled_roles(env)]


def roles_to_start_on_demand(env: Mapping[str, str]) -> list[str]:
    return [role for role in secondary_roles(env) if role not in always_on_roles(env)]


def _responds_ok(port: int, method: str, path: str, body: str | None = None) -> bool:
    with closing(http.client.HTTPConnection(LOOPBACK, port, _PROBE_TIMEOUT_S)) as connection:
        try:
            connection.request(method, path, body)
            return connection.getresponse().status == http.HTTPStatus.OK
        except http.client.HTTPException:
            return False
