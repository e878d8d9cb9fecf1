"""docker-compose.yml without an engine: its commands and variables, as processes on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from cerebrum.programs import conda
from cerebrum.stack.endpoints import SERVERS, Endpoints
from cerebrum.stack.home import Home
from cerebrum.stack.postgres import PostgresService
from tests.support.stack import eventually, is_developers_own
from tests.support.tree import ROOT

PASSWORDS = ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "QDRANT_API_KEY")
_PROGRAM = conda.Program("compose", "docker-compose", "docker-compose", "5")


def config(folder, **dotenv):
    """`docker compose config`, in a project folder with this .env."""
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in dotenv.items()))
    shutil.copy(ROOT / "docker-compose.yml", folder)
    command = [_compose(), "config", "--format=json"]
    return subprocess.run(command, cwd=folder, env={}, capture_output=True, text=True)


def _compose():
    if not (found := shutil.which("docker-compose")) and not _PROGRAM.installed():
        install = (
            "from cerebrum.programs import conda; import runpy;"
            f"conda.PROGRAMS['compose'] = conda.{_PROGRAM!r};"
            "runpy.run_module('cerebrum.programs.installer', run_name='__main__')"
        )
        # The installer ends when its input does.
        with subprocess.Popen(
            [sys.executable, "-c", install, "compose"], stdin=subprocess.PIPE
        ) as p:
            assert p.wait() == 0
    return found or _PROGRAM.binary


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as held:
        return held.getsockname()[1]


class Deployment(ExitStack):
    """Replaces only what Docker would provide: hosts, ports, mounts and each service's disk."""

    def __init__(self, folder, qdrant_url, **dotenv):
        super().__init__()
        self.folder = folder
        self.services = json.loads(config(folder, **dotenv).stdout)["services"]
        self.ports = {name: free_port() for name in SERVERS} | {"qdrant": urlsplit(qdrant_url).port}
        self.env = {}
        self.processes = {}

    def start_servers(self):
        conda.install(SERVERS, print)
        temporal = ["temporal", "server", "start-dev", "--headless", "--ip=127.0.0.1"]
        self.start("temporal", command=[*temporal, f"--port={self.ports['temporal']}"])
        on_loopback = ["--bind", "127.0.0.1", "--port", str(self.ports["redis"])]
        self.start("redis", command=[*self.services["redis"]["command"], *on_loopback])
        self._start_postgres(self.services["postgres"]["environment"])
        ping = [*self.services["redis"]["healthcheck"]["test"][1:]]
        ping[1:1] = ["-p", str(self.ports["redis"])]
        eventually(lambda: self.execute("redis", *ping).returncode == 0)

    def _start_postgres(self, variables):
        home = Home(self.folder / "postgres-home")
        home.create()
        password = variables["POSTGRES_PASSWORD"]
        postgres = PostgresService(home, Endpoints(self.ports, password, ""))
        launch = postgres.prepare()
        server = self._spawn(
            "postgres",
            [*launch.command, *self.services["postgres"]["command"][1:]],
            cwd=launch.folder,
            env=launch.env,
            user=launch.uid,
            group=launch.uid,
        )
        eventually(
            lambda: (launch.folder / "postmaster.pid").exists() and postgres.is_ready(server.pid)
        )
        login = {"user": variables["POSTGRES_USER"], "password": password, "dbname": "postgres"}
        with psycopg.connect(host="127.0.0.1", port=postgres.port, autocommit=True, **login) as db:
            db.execute(f"CREATE DATABASE {variables['POSTGRES_DB']}")

    def start(self, service, name=None, command=None):
        name, spec = name or service, self.services[service]
        disk = self.folder / f"{name}-disk"
        disk.mkdir(exist_ok=True)
        self.env[name] = self._variables(spec, disk)
        command = command or [*(spec.get("entrypoint") or ()), *spec["command"]]
        command = [self._to_host(spec, word) for word in command]
        return self._spawn(name, command, cwd=disk, env=self.env[name])

    def execute(self, name, *command):
        return subprocess.run(command, env=self.env[name], capture_output=True, text=True)

    def is_healthy(self, name, service):
        assert self.processes[name].poll() is None, self.log(name)
        return (
            self.execute(name, *self.services[service]["healthcheck"]["test"][1:]).returncode == 0
        )

    def url(self, name, variable="CEREBRUM_METRICS_PORT"):
        return f"http://127.0.0.1:{self.env[name][variable]}"

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def _spawn(self, name, command, **options):
        with (self.folder / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, **options)
        self.callback(process.wait)
        self.callback(process.terminate if name == "postgres" else process.kill)
        self.processes[name] = process
        return process

    def _variables(self, spec, disk):
        programs = [Path(sys.executable), *(conda.PROGRAMS[name].binary for name in SERVERS)]
        path = os.pathsep.join([*(str(p.parent) for p in programs), os.environ["PATH"]])
        env = {name: value for name, value in os.environ.items() if not is_developers_own(name)}
        env |= {"PATH": path, "CEREBRUM_HOME": str(disk), "TEMPORAL_CONFIG_FILE": os.devnull}
        for name, value in spec.get("environment", {}).items():
            is_own_port = name.startswith("CEREBRUM_") and name.endswith("_PORT")
            env[name] = str(free_port()) if is_own_port else self._to_host(spec, value)
        return env

    def _to_host(self, spec, text):
        inside = {"temporal": 7233, "postgres": 5432, "redis": 6379, "qdrant": 6333}
        for host, port in inside.items():
            text = text.replace(f"{host}:{port}", f"127.0.0.1:{self.ports[host]}")
        for mount in spec.get("volumes", ()):
            if mount["type"] == "bind" and text.startswith(mount["target"]):
                return mount["source"] + text.removeprefix(mount["target"])
        return text.replace("0.0.0.0", "127.0.0.1")
