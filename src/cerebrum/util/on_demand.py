"""The settings and files by which a stack's processes start roles on demand.

Whoever sees work for a role touches its `wanted` file. The supervisor starts a resting role that
has one, and a running role deletes it. So a request that comes as the role stops is not lost.
"""

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from cerebrum.errors import ErrorCode, InputError
from cerebrum.settings import Environment
from cerebrum.util.worker_roles import ROLES

RoleState = Literal["running", "starting", "resting", "failed"]

ON_DEMAND_VARIABLE = "CEREBRUM_ON_DEMAND"
"""The supervisor's list of the roles that it starts on demand."""
SOCKET_VARIABLE = "CEREBRUM_API_SOCKET"
"""The descriptor of the API's listening socket, which the supervisor holds."""
_DEFAULT_IDLE_S = 120


def always_on_roles(env: Environment) -> set[str]:
    names = set(env.get("CEREBRUM_ALWAYS_ON", "").replace(",", " ").split())
    if unknown := sorted(names - {*ROLES, "all"}):
        raise InputError(
            ErrorCode.INVALID_CONFIG,
            f"CEREBRUM_ALWAYS_ON names no role '{unknown[0]}'. Use: {', '.join(ROLES)}, or all.",
        )
    # A role's metrics port must answer whenever it is scraped.
    return set(ROLES) if "all" in names or env.get("CEREBRUM_METRICS_PORT") else names


def idle_limit_s(env: Environment) -> float:
    with suppress(ValueError):
        if 1 <= (seconds := float(env.get("CEREBRUM_IDLE_S") or _DEFAULT_IDLE_S)) < math.inf:
            return seconds
    raise InputError(
        ErrorCode.INVALID_CONFIG, "CEREBRUM_IDLE_S must be a number of seconds, at least 1."
    )


def on_demand_roles(env: Environment) -> list[str]:
    """Return the roles that this process's supervisor starts on demand. Without one, none."""
    return env.get(ON_DEMAND_VARIABLE, "").split()


def supervised_role_states(env: Environment) -> dict[str, RoleState]:
    """Return each role's state, as this process's supervisor last recorded it."""
    with suppress(KeyError, OSError, ValueError):
        return dict(json.loads((_run_dir(env) / "state.json").read_bytes())["roles"])
    return {}


class DemandFiles:
    def __init__(self, run_dir: Path) -> None:
        self._run_dir = run_dir
        self._checked = run_dir / "demand.checked"
        self.supervisor_lock = run_dir / "supervisor.lock"

    @classmethod
    def of(cls, env: Environment) -> Self:
        """Return those of the supervisor that started this process."""
        return cls(_run_dir(env))

    def request(self, role: str) -> None:
        _touch(self._wanted(role))

    def is_requested(self, role: str) -> bool:
        return self._wanted(role).exists()

    def take_request(self, role: str) -> bool:
        try:
            self._wanted(role).unlink()
        except FileNotFoundError:
            return False
        return True

    def record_check(self) -> None:
        """Record that every role with work waiting has just been requested."""
        _touch(self._checked)

    def last_check(self) -> int:
        """Return a number that changes with each check."""
        try:
            return self._checked.stat().st_mtime_ns
        except OSError:
            return 0

    def _wanted(self, role: str) -> Path:
        return self._run_dir / f"{role}.wanted"


def _run_dir(env: Environment) -> Path:
    return Path(env["CEREBRUM_READY_FILE"]).parent


def _touch(path: Path) -> None:
    with suppress(OSError):  # The disk is full, or the home is gone. The next check tries again.
        path.touch(mode=0o600)
