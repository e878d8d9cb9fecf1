"""The commands' interface to a home's stack: start it, find it and stop it."""

import json
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field
from importlib.metadata import version
from urllib.parse import quote

from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.programs import conda
from cerebrum.settings import Environment
from cerebrum.stack import env_forwarding, readiness
from cerebrum.stack.endpoints import SERVERS, Endpoints, embedded_servers
from cerebrum.stack.home import Home, ProgressCallback, read_json, write_private
from cerebrum.stack.state import StackState
from cerebrum.util.locks import is_locked, try_lock, wait_until
from cerebrum.util.on_demand import DemandFiles, RoleState, always_on_roles, idle_limit_s
from cerebrum.util.optional_imports import without_unused_extras


@dataclass
class Stack:
    """The addresses and processes of a running stack."""

    env: dict[str, str] = field(repr=False)
    processes: dict[str, int] = field(default_factory=dict)
    temporal_ui: str | None = None
    api_url: str | None = None
    roles: dict[str, RoleState] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.temporal_address = self.env["TEMPORAL_ADDRESS"]
        self.temporal_namespace = self.env["TEMPORAL_NAMESPACE"]
        self.database_url = self.env["DATABASE_URL"]
        self.redis_url = self.env["REDIS_URL"]

    def job_url(self, job_id: str) -> str | None:
        """Return the job's page in Temporal's Web UI."""
        if self.temporal_ui is None:
            return None
        workflow = quote(job_id, safe="")
        return f"{self.temporal_ui}/namespaces/{self.temporal_namespace}/workflows/{workflow}"


def attached_stack(env: Environment) -> Stack | None:
    """Return the external deployment if CEREBRUM_ATTACH is set. Nothing is started then."""
    variables = {"TEMPORAL_NAMESPACE": "default"} | {k: v for k, v in env.items() if v}
    if "CEREBRUM_ATTACH" not in variables:
        return None
    if missing := [name for name in SERVERS.values() if name not in variables]:
        raise InputError(ErrorCode.INVALID_CONFIG, f"CEREBRUM_ATTACH needs {', '.join(missing)}.")
    return Stack(variables)


def running(env: Environment) -> Stack | None:
    if stack := attached_stack(env):
        return stack
    home = Home.of(env)
    if not (state := StackState.load(home)).is_supervised():
        return None
    _require_same_version(state)
    return _describe(home)


def effective_env(env: Environment, *, starts_jobs: bool) -> dict[str, str]:
    """Return what `Stack.env` would be after `ensure_up`. Ports not yet chosen may differ."""
    if stack := attached_stack(env):
        return stack.env
    home = Home.of(env)
    state = StackState.load(home)
    live = bool(state.alive()) and not state.stopping
    forwarded = env_forwarding.merge(home, env, starts_jobs=starts_jobs, live=live)
    return _stack_env(Endpoints.load(home) or Endpoints.generate().with_free_ports(), forwarded)


def ensure_up(env: Environment, *, starts_jobs: bool, say: ProgressCallback) -> Stack:
    """Forward this environment, start whatever is not running, and wait until it is ready."""
    if stack := attached_stack(env):
        return stack
    home = Home.of(env)
    home.create()
    with home.lock(say), readiness.report_full_disk(home):
        state = _await_stable_state(home, say)
        if live := bool(state.alive()):
            _require_same_version(state)
        forwarded = env_forwarding.merge(home, env, starts_jobs=starts_jobs, live=live)
        if not live:
            readiness.require_external(forwarded)
        if forwarded != read_json(home.env_file) or not home.env_file.exists():
            write_private(home.env_file, json.dumps(forwarded, indent=2))
        began = time.time()
        if not state.is_supervised():
            _start(home, env, forwarded, say)
        if starts_jobs and not live:
            _import_job_clients()
        try:
            readiness.await_ready(home, forwarded, began)
        except CerebrumError as error:
            if not live:
                _stop(home, 0, lambda _: None)
                raise
            if starts_jobs or readiness.unready(StackState.load(home), forwarded) != ["worker"]:
                raise
            say(f"warning: {error}")  # reading jobs needs no worker
        wait_until(lambda: StackState.load(home).secondary_roles_started(), 2)
        return _describe(home)


def await_api(env: Environment, *, wake: bool = True) -> Stack:
    """Return the running stack once its API is ready, or at once if it has no API.

    Without `wake`, an API that is resting counts as ready, since its port takes connections.
    """
    if stack := attached_stack(env):
        return stack
    home, began = Home.of(env), time.time()

    def is_ready() -> bool:
        state = StackState.load(home)
        if not state.is_supervised():
            raise CerebrumError(
                ErrorCode.STACK_DOWN, "The stack stopped. Start it with `cerebrum up`."
            )
        if (failure := state.failures.get("api")) and failure.at >= began:
            raise readiness.start_error(home, "api", failure)
        api = state.role_states().get("api")
        if api and wake:
            DemandFiles(home.run_dir).request("api")
        return api in (None, "running") or (api == "resting" and not wake)

    if not is_ready():
        StackState.load(home).processes["supervisor"].send_signal(signal.SIGUSR1)
        if not wait_until(is_ready, readiness.START_TIMEOUT_S):
            raise CerebrumError(
                ErrorCode.STACK_FAILED, f"Not ready in time: api. See {home.logs_dir}."
            )
    return _describe(home)


def down(env: Environment, wait_s: float, say: ProgressCallback) -> bool:
    """Stop the stack, giving the worker `wait_s` to drain. Return whether it was running."""
    home = Home.of(env)
    if not home.run_dir.is_dir():
        return False
    home.create()
    with home.lock(say):
        wait_until(lambda: _supervisor_is_recorded(home), 5)
        was_running = bool(StackState.load(home).alive())
        _stop(home, wait_s, say)
        return was_running


def _require_same_version(state: StackState) -> None:
    """Raise if another version runs the stack. A restart migrates its data, so the user decides."""
    if state.version != (installed := version("cerebrum-flows")):
        raise InputError(
            ErrorCode.STACK_MISMATCH,
            f"The stack is running Cerebrum {state.version}, but this command is {installed}. "
            "Run `cerebrum down`, then `cerebrum up`: unfinished jobs will resume. "
            "An upgrade cannot be undone, so run `cerebrum backup FILE` between the two.",
        )


def _supervisor_is_recorded(home: Home) -> bool:
    """Whether the supervisor, if there is one, has recorded itself in the state file."""
    return "supervisor" in StackState.load(home).alive() or not is_locked(home.supervisor_lock)


def _await_stable_state(home: Home, say: ProgressCallback) -> StackState:
    """Wait until no supervisor is starting or stopping, and return the state."""

    def is_stable() -> bool:
        return StackState.load(home).is_supervised() or not is_locked(home.supervisor_lock)

    if not wait_until(is_stable, 2):
        say("Waiting for the stack to finish stopping (`cerebrum down --wait 0` hurries it)...")
        if not wait_until(is_stable, 60):
            raise CerebrumError(
                ErrorCode.STACK_BUSY, "The stack is still stopping. Run `cerebrum down`."
            )
    if StackState.load(home).stopping:
        _stop(home, 0, say)
    return StackState.load(home)


def _start(home: Home, env: Environment, forwarded: Environment, say: ProgressCallback) -> None:
    always_on_roles(env)  # These two raise here, where the user sees it, if a setting is invalid.
    idle_limit_s(env)
    home.require_disk_space()
    conda.install(embedded_servers(forwarded), say)
    say("Starting the stack...")
    saved = Endpoints.load(home)
    if saved is None and (home.path / "postgres" / "data").exists():
        raise CerebrumError(
            ErrorCode.HOME_UNUSABLE,
            f"{home.endpoints_file} is missing or damaged, and it held the database's password. "
            "Restore it, or delete the home to start empty.",
        )
    # A process that was just killed still holds its port, but is about to release it.
    own = [name for name, process in StackState.load(home).processes.items() if process.exists()]
    endpoints = (saved or Endpoints.generate()).with_free_ports(own)
    if endpoints != saved:
        _stop(home, 0, say)  # a dead supervisor's worker would keep the old addresses
        endpoints.save(home)
    log = home.log("supervisor")
    # The supervisor inherits the lock, so there is no moment at which it runs without it.
    with home.supervisor_lock.open("ab") as lock, log.open("ab") as output:
        if wait_until(lambda: try_lock(lock), 5):
            subprocess.run(
                [sys.executable, "-P", "-m", "cerebrum.stack.supervisor"],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=home.path,
                env=env_forwarding.process_env(home, env, forwarded),
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
    wait_until(lambda: _supervisor_is_recorded(home), readiness.START_TIMEOUT_S)


def _import_job_clients() -> None:
    """Import what starting a job needs while the worker starts, rather than after it."""
    with without_unused_extras():
        import cerebrum.store.database
        import cerebrum.store.workflow_start  # noqa: F401


def _stop(home: Home, wait_s: float, say: ProgressCallback) -> None:
    alive = StackState.load(home).alive()
    supervisor = alive.get("supervisor")
    if first := supervisor or alive.get("worker"):
        first.send_signal(signal.SIGTERM)
    if supervisor:  # after it records that it is stopping, it starts no new worker
        wait_until(lambda: not StackState.load(home).is_supervised(), 5)
    worker = StackState.load(home).processes.get("worker")
    if worker and not worker.wait(min(wait_s, 2)):
        if wait_s > 2:
            say(f"Waiting up to {wait_s:g} s for the worker to finish its calls...")
        if not worker.wait(wait_s - 2):
            say("Killing the worker. Its jobs resume at the next start.")
            worker.kill()
    if supervisor and not supervisor.wait(60):
        supervisor.send_signal(signal.SIGKILL)
    StackState.load(home).stop_servers()  # left by a supervisor that was killed
    home.state_file.unlink(missing_ok=True)


def _stack_env(endpoints: Endpoints, forwarded: Environment) -> dict[str, str]:
    variables = {"TEMPORAL_NAMESPACE": "default", **endpoints.variables(), **forwarded}
    return {name: value for name, value in variables.items() if value}


def _describe(home: Home) -> Stack:
    endpoints, forwarded = Endpoints.load(home), read_json(home.env_file)
    if endpoints is None:
        raise CerebrumError(
            ErrorCode.HOME_UNUSABLE, f"{home.endpoints_file} is missing or damaged."
        )
    state = StackState.load(home)
    has_ui = "temporal" in embedded_servers(forwarded)
    return Stack(
        env=_stack_env(endpoints, forwarded),
        processes={name: process.pid for name, process in state.alive().items()},
        temporal_ui=f"http://{endpoints.address('temporal_ui')}" if has_ui else None,
        api_url=f"http://{endpoints.address('api')}" if "api" in state.side_roles else None,
        roles=state.role_states(),
    )
