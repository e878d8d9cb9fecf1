"""The state file, in which the supervisor lists a home's processes and their failures."""

import json
import logging
import os
import re
import signal
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

import psutil

from cerebrum.stack.home import Home, read_json, write_private
from cerebrum.util.locks import wait_until
from cerebrum.util.on_demand import RoleState

_PROC = Path("/proc")
_HAS_PROC = (_PROC / "self/stat").exists()
_STOP_TIMEOUT_S = 20
_log = logging.getLogger(__name__)
SECONDARY_ROLES = ("api", "background", "knowledge", "inference", "learner")
"""The roles other than `jobs`. Jobs run without them, so a start does not wait for them."""
# After the worker. Postgres is last, so that whatever is still being recorded gets there.
_STOP_ORDER = (*SECONDARY_ROLES, "ollama", "temporal", "redis", "postgres")


@dataclass
class StackProcess:
    """A pid and its start time (`birth`), which distinguishes it from a reused pid."""

    pid: int
    birth: str
    ready: bool = False

    @classmethod
    def of(cls, pid: int) -> Self:
        return cls(pid, _start_time(pid) or "gone")

    def exists(self) -> bool:
        return _start_time(self.pid) == self.birth

    def alive(self) -> bool:
        return self.exists() and not _being_killed(self.pid)

    def send_signal(self, number: signal.Signals) -> None:
        if self.exists():
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def wait(self, timeout_s: float) -> bool:
        return wait_until(lambda: not self.exists(), timeout_s)

    def kill(self) -> None:
        """SIGKILL the process and its descendants."""
        with suppress(psutil.Error):
            descendants = psutil.Process(self.pid).children(recursive=True) if self.exists() else []
            for process in (self, *(StackProcess.of(child.pid) for child in descendants)):
                process.send_signal(signal.SIGKILL)
        self.wait(_STOP_TIMEOUT_S)


@dataclass(frozen=True)
class StartFailure:
    at: float
    status: int | None
    reason: str


@dataclass
class StackState:
    home: str
    processes: dict[str, StackProcess] = field(default_factory=dict)
    failures: dict[str, StartFailure] = field(default_factory=dict)
    stopping: bool = False
    side_roles: list[str] = field(default_factory=list)
    """The secondary roles that this supervisor runs, or is about to start."""
    resting: list[str] = field(default_factory=list)
    """Those of them that have no process, because they have no work."""
    version: str = ""
    """The version of Cerebrum that started these processes."""

    @classmethod
    def load(cls, home: Home) -> Self:
        saved = read_json(home.state_file)
        # A copied home's state file lists the original's processes.
        if saved.get("home") == str(home.path):
            with suppress(AttributeError, KeyError, TypeError):
                return cls(
                    saved["home"],
                    {name: StackProcess(**fields) for name, fields in saved["processes"].items()},
                    {name: StartFailure(**fields) for name, fields in saved["failures"].items()},
                    saved["stopping"],
                    saved.get("side_roles", []),
                    saved.get("resting", []),
                    saved.get("version", "0.1.0"),  # which did not record it
                )
        return cls(str(home.path))

    def save(self, home: Home) -> None:
        try:
            saved = asdict(self) | {"roles": self.role_states()}  # for the API's /health
            write_private(home.state_file, json.dumps(saved, indent=2))
        except OSError as error:
            # An unlisted process would outlive `down`. On a full disk, overwrite the old file in
            # place: its block has room for everything except the failures' logs.
            brief = {name: replace(f, reason=str(error)) for name, f in self.failures.items()}
            text = json.dumps(asdict(replace(self, failures=brief)))
            with home.state_file.open("r+b", buffering=0) as file:
                file.write(text.encode().ljust(os.fstat(file.fileno()).st_size))

    def alive(self) -> dict[str, StackProcess]:
        return {name: process for name, process in self.processes.items() if process.alive()}

    def is_supervised(self) -> bool:
        supervisor = self.processes.get("supervisor")
        return supervisor is not None and supervisor.alive() and not self.stopping

    def secondary_roles_started(self) -> bool:
        return {*self.processes, *self.failures, *self.resting}.issuperset(self.side_roles)

    def role_states(self) -> dict[str, RoleState]:
        def state_of(name: str) -> RoleState:
            if name in self.resting:
                return "resting"
            if (process := self.processes.get(name)) and process.ready and process.alive():
                return "running"
            return "failed" if name in self.failures else "starting"

        return {"jobs": state_of("worker")} | {role: state_of(role) for role in self.side_roles}

    def stop_servers(self) -> None:
        for name in _STOP_ORDER:
            if process := self.processes.get(name):
                _log.info("stopping %s", name)
                # On SIGTERM Postgres would wait for every client to leave.
                process.send_signal(signal.SIGINT if name == "postgres" else signal.SIGTERM)
                if not process.wait(_STOP_TIMEOUT_S):
                    process.kill()


def _start_time(pid: int) -> str | None:
    """Return a process's start time, or None once it has exited, even if it is not reaped."""
    try:
        if not _HAS_PROC:
            process = psutil.Process(pid)
            return None if process.status() == psutil.STATUS_ZOMBIE else str(process.create_time())
        # Ticks since boot: psutil's creation time moves whenever Linux's clock is set.
        fields = (_PROC / f"{pid}/stat").read_bytes().rpartition(b")")[2].split()
        status, threads, ticks = fields[0], int(fields[17]), int(fields[19])
        return None if status in (b"Z", b"X") and threads <= 1 else f"{_boot_id()}/{ticks}"
    except (OSError, IndexError, psutil.Error):
        return None


def _boot_id() -> str:
    try:
        return (_PROC / "sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return ""


def _being_killed(pid: int) -> bool:
    """Whether SIGKILL is pending. A large process looks alive for some milliseconds after it."""
    try:
        pending = re.search(rb"ShdPnd:\s*(\w+)", (_PROC / f"{pid}/status").read_bytes())
    except OSError:
        return _HAS_PROC
    return bool(pending and int(pending[1], 16) & 1 << (signal.SIGKILL - 1))
