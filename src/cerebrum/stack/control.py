"""Starting, finding and stopping a home's stack."""

from __future__ import annotations

import json
import signal
import subprocess
import sys
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from urllib.parse import quote

from cerebrum.errors import CerebrumError, InputError
from cerebrum.locks import is_locked, locked, try_lock, wait_until
from cerebrum.programs import conda
from cerebrum.settings import Environment
from cerebrum.stack import handover, readiness
from cerebrum.stack.endpoints import SERVERS, Endpoints
from cerebrum.stack.home import Home, Say, read_object, write_private
from cerebrum.stack.state import State


@dataclass(frozen=True)
class Stack:
    temporal_address: str
    temporal_ui: str | None
    temporal_namespace: str
    database_url: str = field(repr=False)
    redis_url: str = field(repr=False)
    api_url: str | None
    processes: dict[str, int]
    env: dict[str, str] = field(repr=False)

    def job_url(self, job_id: str) -> str | None:
        """The job's page in Temporal's Web UI."""
        if self.temporal_ui is None:
            return None
        workflow = quote(job_id, safe="")
        return f"{self.temporal_ui}/namespaces/{self.temporal_namespace}/workflows/{workflow}"


def attached(env: Environment) -> Stack | None:
    """With CEREBRUM_ATTACH, the servers and the workers are a deployment's, and none is started."""
    variables = {"TEMPORAL_NAMESPACE": "default"} | {k: v for k, v in env.items() if v}
    if "CEREBRUM_ATTACH" not in variables:
        return None
    if missing := [name for name in SERVERS.values() if name not in variables]:
        raise InputError("invalid_config", f"CEREBRUM_ATTACH needs {', '.join(missing)}.")
    return Stack(
        temporal_address=variables["TEMPORAL_ADDRESS"],
        temporal_ui=None,
        temporal_namespace=variables["TEMPORAL_NAMESPACE"],
        database_url=variables["DATABASE_URL"],
        redis_url=variables["REDIS_URL"],
        api_url=None,
        processes={},
        env=variables,
    )


def running(env: Environment) -> Stack | None:
    if stack := attached(env):
        return stack
    home = Home.of(env)
    return _describe(home) if State.load(home).supervised() else None


def effective_env(env: Environment, *, starts_jobs: bool) -> dict[str, str]:
    """What `Stack.env` would be after `ensure_up`, but for any port not yet chosen."""
    if stack := attached(env):
        return stack.env
    home = Home.of(env)
    state = State.load(home)
    live = bool(state.alive()) and not state.stopping
    handed_over = handover.plan(home, env, starts_jobs=starts_jobs, live=live)
    return _variables(Endpoints.load(home) or Endpoints.fresh().with_free_ports(), handed_over)


def ensure_up(env: Environment, *, starts_jobs: bool, say: Say) -> Stack:
    """Hand this environment over, start whatever is not running, and wait until it is ready."""
    if stack := attached(env):
        return stack
    home = Home.of(env)
    home.create()
    with _turn(home, say), readiness.blaming_a_full_disk(home):
        state = _settled(home, say)
        live = bool(state.alive())
        handed_over = handover.plan(home, env, starts_jobs=starts_jobs, live=live)
        if not live:
            readiness.require_external(handed_over)
        if handed_over != read_object(home.handover_file) or not home.handover_file.exists():
            write_private(home.handover_file, json.dumps(handed_over, indent=2))
        began = time.time()
        if not state.supervised():
            _start(home, env, handed_over, say)
        try:
            readiness.await_ready(home, handed_over, began)
        except CerebrumError as error:
            if not live:
                _stop(home, 0, lambda _: None)
            if (
                starts_jobs
                or not live
                or readiness.unready(State.load(home), handed_over) != ["worker"]
            ):
                raise
            say(f"warning: {error}")  # looking at jobs needs no worker
        wait_until(lambda: readiness.side_roles_started(State.load(home)), 2)
        return _describe(home)


def await_api(env: Environment) -> Stack:
    """The running stack, once its API answers or if it has none."""
    if stack := attached(env):
        return stack
    home, began = Home.of(env), time.time()

    def answers() -> bool:
        state = State.load(home)
        if not state.supervised():
            raise CerebrumError("stack_down", "The stack stopped. Start it with `cerebrum up`.")
        if (failure := state.failures.get("api")) and failure.at >= began:
            raise readiness.failed(home, "api", failure)
        api = state.alive().get("api")
        return api.ready if api else "api" not in state.side_roles

    if not answers():
        State.load(home).processes["supervisor"].send(signal.SIGUSR1)
        if not wait_until(answers, readiness.START_TIMEOUT_S):
            raise CerebrumError("stack_failed", f"Not ready in time: api. See {home.logs_dir}.")
    return _describe(home)


def down(env: Environment, wait_s: float, say: Say) -> bool:
    """Stop the stack, giving the worker `wait_s` to drain. False if nothing was running."""
    home = Home.of(env)
    if not home.run_dir.is_dir():
        return False
    home.create()
    with _turn(home, say):
        wait_until(lambda: _is_accounted_for(home), 5)
        was_running = bool(State.load(home).alive())
        _stop(home, wait_s, say)
        return was_running


def _turn(home: Home, say: Say) -> AbstractContextManager[None]:
    return locked(home.command_lock, lambda: say("Waiting for another command on this stack..."))


def _is_accounted_for(home: Home) -> bool:
    """False while a new supervisor has yet to name itself."""
    return "supervisor" in State.load(home).alive() or not is_locked(home.supervisor_lock)


def _settled(home: Home, say: Say) -> State:
    """The state once no supervisor is halfway into or out of existence."""

    def settled() -> bool:
        return State.load(home).supervised() or not is_locked(home.supervisor_lock)

    if not wait_until(settled, 2):
        say("Waiting for the stack to finish stopping (`cerebrum down --wait 0` hurries it)...")
        if not wait_until(settled, 60):
            raise CerebrumError("stack_busy", "The stack is still stopping. Run `cerebrum down`.")
    if State.load(home).stopping:
        _stop(home, 0, say)
    return State.load(home)


def _start(home: Home, env: Environment, handed_over: Environment, say: Say) -> None:
    home.require_room()
    conda.install(readiness.embedded(handed_over), say)
    say("Starting the stack...")
    kept = Endpoints.load(home)
    if kept is None and (home.path / "postgres" / "data").exists():
        raise CerebrumError(
            "home_unusable",
            f"{home.endpoints_file} is missing or damaged, and it held the database's password. "
            "Restore it, or delete the home to start empty.",
        )
    # One that has just been killed still holds its port, and is about to let go of it.
    ours = [name for name, process in State.load(home).processes.items() if process.exists()]
    endpoints = (kept or Endpoints.fresh()).with_free_ports(ours)
    if endpoints != kept:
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
                env=handover.inherited(home, env, handed_over),
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
    wait_until(lambda: _is_accounted_for(home), readiness.START_TIMEOUT_S)


def _stop(home: Home, wait_s: float, say: Say) -> None:
    alive = State.load(home).alive()
    supervisor = alive.get("supervisor")
    if first := supervisor or alive.get("worker"):
        first.send(signal.SIGTERM)
    if supervisor:  # once it says so, it starts no further worker
        wait_until(lambda: not State.load(home).supervised(), 5)
    worker = State.load(home).processes.get("worker")
    if worker and not worker.wait(min(wait_s, 2)):
        if wait_s > 2:
            say(f"Waiting up to {wait_s:g} s for the worker to finish its calls...")
        if not worker.wait(wait_s - 2):
            say("Killing the worker. Its jobs resume at the next start.")
            worker.kill()
    if supervisor and not supervisor.wait(60):
        supervisor.send(signal.SIGKILL)
    State.load(home).stop_servers()  # those of a supervisor that was killed
    home.state_file.unlink(missing_ok=True)


def _variables(endpoints: Endpoints, handed_over: Environment) -> dict[str, str]:
    variables = {"TEMPORAL_NAMESPACE": "default", **endpoints.variables(), **handed_over}
    return {name: value for name, value in variables.items() if value}


def _describe(home: Home) -> Stack:
    endpoints, handed_over = Endpoints.load(home), read_object(home.handover_file)
    if endpoints is None:
        raise CerebrumError("home_unusable", f"{home.endpoints_file} is missing or damaged.")
    env = _variables(endpoints, handed_over)
    state = State.load(home)
    has_ui = "temporal" in readiness.embedded(handed_over)
    return Stack(
        temporal_address=env["TEMPORAL_ADDRESS"],
        temporal_ui=f"http://{endpoints.address('temporal_ui')}" if has_ui else None,
        temporal_namespace=env["TEMPORAL_NAMESPACE"],
        database_url=env["DATABASE_URL"],
        redis_url=env["REDIS_URL"],
        api_url=f"http://{endpoints.address('api')}" if "api" in state.side_roles else None,
        processes={name: process.pid for name, process in state.alive().items()},
        env=env,
    )
