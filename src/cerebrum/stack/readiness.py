"""Waiting for a stack to be ready, and saying why it is not."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from cerebrum.errors import CerebrumError, InputError
from cerebrum.limits import MIB
from cerebrum.locks import wait_until
from cerebrum.settings import Environment
from cerebrum.stack import logs
from cerebrum.stack.endpoints import SERVERS
from cerebrum.stack.home import Home
from cerebrum.stack.state import SIDE_ROLES, Failure, State

START_TIMEOUT_S = 180
_SUSPICIOUS_S = 15
_ROOM_TO_START = 64 * MIB  # a new database, or a few segments of its log
_BAD_CONFIGURATION = 2  # the worker's exit status


def await_ready(home: Home, handed_over: Environment, began: float) -> None:
    state = State.load(home)
    if not unready(state, handed_over) and state.supervised():
        return
    if supervisor := state.processes.get("supervisor"):
        supervisor.send(signal.SIGUSR1)

    def ready() -> bool:
        home.require_room()
        state = State.load(home)
        if not state.supervised():
            raise failed(home, "supervisor", Failure(0, None, logs.tail(home.log("supervisor"))))
        for name, failure in state.failures.items():
            if failure.at >= began and name not in ("ollama", *SIDE_ROLES):
                raise failed(home, name, failure)
        return not unready(state, handed_over)

    if wait_until(ready, _SUSPICIOUS_S):
        return
    require_external(handed_over)  # the worker would wait for a lost one for ever
    if not wait_until(ready, START_TIMEOUT_S):
        late = ", ".join(unready(State.load(home), handed_over))
        raise CerebrumError("stack_failed", f"Not ready in time: {late}. See {home.logs_dir}.")


def failed(home: Home, name: str, failure: Failure) -> CerebrumError:
    if name == "worker" and failure.status == _BAD_CONFIGURATION:
        return InputError("invalid_config", f"The worker refused to start:\n{failure.reason}")
    last_lines = "\n".join(failure.reason.splitlines()[-12:])
    return CerebrumError(
        "stack_failed", f"The stack's {name} did not start:\n{last_lines}\nSee {home.logs_dir}."
    )


@contextmanager
def blaming_a_full_disk(home: Home) -> Iterator[None]:
    """A server that has no room to start may have had none to say so in its log."""
    try:
        yield
    except (OSError, CerebrumError) as error:
        if isinstance(error, OSError) or error.code == "stack_failed":
            home.require_room(_ROOM_TO_START)
        raise


def embedded(handed_over: Environment) -> list[str]:
    return [server for server, variable in SERVERS.items() if variable not in handed_over]


def unready(state: State, handed_over: Environment) -> list[str]:
    ready = [name for name, process in state.alive().items() if process.ready]
    return [name for name in (*embedded(handed_over), "worker") if name not in ready]


def side_roles_started(state: State) -> bool:
    return {*state.processes, *state.failures}.issuperset(state.side_roles)


def require_external(handed_over: Environment) -> None:
    if external := [server for server, variable in SERVERS.items() if variable in handed_over]:
        from cerebrum.stack import probes  # slow to import, and rarely needed

        probes.require(external, handed_over)
