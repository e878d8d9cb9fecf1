"""How each supervised process is started, and how to tell that it is ready."""

from __future__ import annotations

import http.client
import json
import os
import socket
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from cerebrum.programs.conda import PROGRAMS, cache_dir
from cerebrum.runtime.roles import left_out
from cerebrum.settings import TASK_TIMEOUT
from cerebrum.stack.endpoints import LOOPBACK, SERVERS, Endpoints
from cerebrum.stack.home import Home, read_object, sync_folder, write_private

_PROBE_TIMEOUT_S = 2
_RETENTION_DAYS = 3650
_SEARCH_ATTRIBUTES = {
    "CerebrumScenario": "Keyword",
    "CerebrumTenant": "Keyword",
    "CerebrumWaiting": "Bool",
}
_TEMPORAL_TUNING = {
    # The stock poll rate makes each activity wait about 100 ms for its turn.
    "history.transferProcessorMaxPollRPS": "2000",
    "system.enableActivityEagerExecution": "true",
    # For jobs that Temporal's own clients start.
    "history.defaultWorkflowTaskTimeout": f'"{TASK_TIMEOUT.seconds}s"',
}


def server_env(**extra: str) -> dict[str, str]:
    """Servers inherit nothing, so neither keys nor PG* and TEMPORAL_* settings reach them."""
    return {"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC", **extra}


@dataclass(frozen=True)
class Launch:
    command: Sequence[str | Path]
    folder: Path
    env: Mapping[str, str] = field(default_factory=server_env)
    uid: int | None = None
    umask: int = 0o077


@dataclass(frozen=True)
class Service(ABC):
    name: ClassVar[str]
    home: Home
    endpoints: Endpoints

    @abstractmethod
    def prepare(self) -> Launch:
        """Get the files ready for a start, and say how to make it."""

    @abstractmethod
    def is_ready(self, pid: int) -> bool:
        """May raise OSError for "not yet"."""

    @property
    def port(self) -> int:
        return self.endpoints.ports[self.name]


class Temporal(Service):
    name = "temporal"

    @property
    def _unfinished(self) -> Path:
        """Marks a database that has never served: Temporal cannot finish a half-made one."""
        return self.home.path / self.name / "unfinished"

    def prepare(self) -> Launch:
        folder, ports = self.home.folder(self.name), self.endpoints.ports
        if self._unfinished.exists() or not (folder / "temporal.db").exists():
            self._unfinished.touch()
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
        return Launch(
            [PROGRAMS[self.name].binary, "server", "start-dev", *options],
            folder,
            server_env(HOME=str(folder), TEMPORAL_VERSION_CHECK_DISABLED="1"),
        )

    def is_ready(self, pid: int) -> bool:
        """Ready once it accepts a long retention; by default it forgets jobs after a day."""
        update = {"config": {"workflowExecutionRetentionTtl": f"{_RETENTION_DAYS * 86_400}s"}}
        port = self.endpoints.ports["temporal_http"]
        if not _answers(port, "POST", "/api/v1/namespaces/default/update", json.dumps(update)):
            return False
        self._unfinished.unlink(missing_ok=True)
        # So that no power cut can bring the mark back beside real jobs.
        sync_folder(self._unfinished.parent)
        return True


class Redis(Service):
    name = "redis"

    def prepare(self) -> Launch:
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
        return Launch([PROGRAMS[self.name].binary, "./redis.conf"], folder)

    def is_ready(self, pid: int) -> bool:
        with socket.create_connection((LOOPBACK, self.port), _PROBE_TIMEOUT_S) as connection:
            connection.sendall(f"AUTH {self.endpoints.redis_password}\r\nPING\r\n".encode())
            with connection.makefile("rb") as replies:
                return (replies.readline(), replies.readline()) == (b"+OK\r\n", b"+PONG\r\n")


class Ollama(Service):
    name = "ollama"

    def prepare(self) -> Launch:
        folder = self.home.folder(self.name)
        env = server_env(
            HOME=str(folder),  # keeps its identity key out of the user's ~/.ollama
            OLLAMA_HOST=self.endpoints.address(self.name),
            OLLAMA_MODELS=str(cache_dir() / "ollama-models"),
            OLLAMA_NO_CLOUD="1",
            OLLAMA_NOPRUNE="1",  # an unreferenced blob may be another home's import under way
        )
        return Launch([PROGRAMS[self.name].binary, "serve"], folder, env)

    def is_ready(self, pid: int) -> bool:
        return _answers(self.port, "GET", "/api/version")


class Worker(Service):
    name = "worker"
    role = "jobs"

    @property
    def _ready_file(self) -> Path:
        return self.home.run_dir / f"{self.name}.ready"

    def prepare(self) -> Launch:
        self._ready_file.unlink(missing_ok=True)
        handed_over = read_object(self.home.handover_file)
        replaced = [variable for variable in SERVERS.values() if handed_over.get(variable)]
        env = {
            **os.environ,
            **{k: v for k, v in self.endpoints.variables().items() if k not in replaced},
            "CEREBRUM_ENV_FILE": str(self.home.handover_file),
            "CEREBRUM_READY_FILE": str(self._ready_file),
            "CEREBRUM_API_HOST": LOOPBACK,
            "CEREBRUM_API_PORT": str(self.endpoints.ports[Api.name]),
            "PYTHONUNBUFFERED": "1",
        }
        if "TEMPORAL_ADDRESS" not in replaced:
            env["CEREBRUM_TEMPORAL_UI"] = f"http://{self.endpoints.address('temporal_ui')}"
        command = [sys.executable, "-P", "-m", "cerebrum.runtime.worker", self.role]
        return Launch(command, self.home.path, env, umask=-1)

    def is_ready(self, pid: int) -> bool:
        return self._ready_file.exists()


class Api(Worker):
    name = role = "api"


class Knowledge(Worker):
    name = role = "knowledge"


class Background(Worker):
    name = role = "background"


class Inference(Worker):
    name = role = "inference"


class Learner(Worker):
    name = role = "learner"


def side_roles(env: Mapping[str, str]) -> list[type[Worker]]:
    """Those to start: all but the ones that CEREBRUM_WITHOUT lists."""
    kinds = (Api, Knowledge, Background, Inference, Learner)
    return [kind for kind in kinds if kind.name not in left_out(env)]


def _answers(port: int, method: str, path: str, body: str | None = None) -> bool:
    with closing(http.client.HTTPConnection(LOOPBACK, port, _PROBE_TIMEOUT_S)) as connection:
        try:
            connection.request(method, path, body)
            return connection.getresponse().status == http.HTTPStatus.OK
        except http.client.HTTPException:
            return False
