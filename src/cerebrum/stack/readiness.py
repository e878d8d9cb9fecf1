"""Waiting for a stack to become ready, and the errors that explain why it did not."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.limits import MIB
from cerebrum.settings import Environment
from cerebrum.stack import logs
from cerebrum.stack.endpoints import SERVERS, embedded_servers
from cerebrum.stack.home import Home
from cerebrum.stack.state import SECONDARY_ROLES, StackState, StartFailure
from cerebrum.util.locks import wait_until

START_TIMEOUT_S = 180
_PROBE_EXTERNAL_AFTER_S = 15
_MIN_FREE_BYTES = 64 * MIB  # a new database, or a few segments of its log
_BAD_CONFIGURATION = 2  # the worker's exit status


def await_ready(home: Home, forwarded: Environment, began: float) -> None:
    state = StackState.load(home)
    if not unready(state, forwarded) and state.is_supervised():
        return
    if supervisor := state.processes.get("supervisor"):
        supervisor.send_signal(signal.SIGUSR1)

    def ready() -> bool:
        home.require_disk_space()
        state = StackState.load(home)
        if not state.is_supervised():
            raise start_error(
                home, "supervisor", StartFailure(0, None, logs.tail(home.log("supervisor")))
            )
        for name, failure in state.failures.items():
            if failure.at >= began and name not in ("ollama", *SECONDARY_ROLES):
                raise start_error(home, name, failure)
        return not unready(state, forwarded)

    if wait_until(ready, _PROBE_EXTERNAL_AFTER_S):
        return
    require_external(forwarded)  # the worker would wait for an unreachable one for ever
    if not wait_until(ready, START_TIMEOUT_S):
        late = ", ".join(unready(StackState.load(home), forwarded))
        raise CerebrumError(
            ErrorCode.STACK_FAILED, f"Not ready in time: {late}. See {home.logs_dir}."
        )


def start_error(home: Home, name: str, failure: StartFailure) -> CerebrumError:
    if name == "worker" and failure.status == _BAD_CONFIGURATION:
        return InputError(
            ErrorCode.INVALID_CONFIG, f"The worker refused to start:\n{failure.reason}"
        )
    last_lines = "\n".join(failure.reason.splitlines()[-12:])
    return CerebrumError(
        ErrorCode.STACK_FAILED,
        f"The stack's {name} did not start:\n{last_lines}\nSee {home.logs_dir}.",
    )


@contextmanager
def report_full_disk(home: Home) -> Iterator[None]:
    """Report a failed start as `disk_full` if space is low: the log may lack the cause."""
    try:
        yield
    except (OSError, CerebrumError) as error:
        if isinstance(error, OSError) or error.code == ErrorCode.STACK_FAILED:
            home.require_disk_space(_MIN_FREE_BYTES)
        raise


def unready(state: StackState, forwarded: Environment) -> list[str]:
    ready = [name for name, process in state.alive().items() if process.ready]
    return [name for name in (*embedded_servers(forwarded), "worker") if name not in ready]


def require_external(forwarded: Environment) -> None:
    if external := [server for server in SERVERS if server not in embedded_servers(forwarded)]:
        from cerebrum.stack import probes  # slow to import, and rarely needed

        probes.require(external, forwarded)
