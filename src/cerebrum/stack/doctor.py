"""`cerebrum doctor`: checks of all that a job needs. Nothing is started, installed or changed."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from cerebrum import settings
from cerebrum.brain.registry import read_registry, registry_path
from cerebrum.errors import CerebrumError
from cerebrum.knowledge.setup import Setup
from cerebrum.models.config import load_config
from cerebrum.payloads.knowledge_steps import BACKGROUND_QUEUE, KNOWLEDGE_QUEUE
from cerebrum.payloads.routing import INFERENCE_QUEUE, LEARNER_QUEUE
from cerebrum.programs.conda import PROGRAMS, Program, cache_dir
from cerebrum.settings import Environment
from cerebrum.stack import control, probes
from cerebrum.stack.endpoints import SERVERS
from cerebrum.stack.home import Home, read_object
from cerebrum.stack.services import server_env, side_roles
from cerebrum.stack.state import State

_QUEUES = {
    "worker": settings.TASK_QUEUE,
    "knowledge": KNOWLEDGE_QUEUE,
    "background": BACKGROUND_QUEUE,
    "inference": INFERENCE_QUEUE,
    "learner": LEARNER_QUEUE,
}
_GB = 1_000_000_000
_WARN_BELOW_BYTES = 2 * _GB
_FAIL_BELOW_BYTES = _GB // 10


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "warn", "fail"]
    detail: str


def examine(env: Environment) -> list[Finding]:
    home = Home.of(env)
    state, stack = State.load(home), control.running(env)
    # What the next `run` would use: a stopped stack drops its forwarded variables.
    run_env = {**(stack.env if stack else {}), **env}
    external = read_object(home.env_file) if stack else env
    embedded = [server for server, variable in SERVERS.items() if not external.get(variable)]
    findings = [_check_program(PROGRAMS[name]) for name in embedded]
    if PROGRAMS["ollama"].installed():
        findings.append(_check_program(PROGRAMS["ollama"]))
    findings += _check_config(env, run_env)
    for server, probe in probes.PROBES.items():
        if stack or server not in embedded:
            advice = f" See {home.log(server)}." if server in embedded else ""
            findings.append(_run_check(server, partial(probe, stack.env if stack else env), advice))
    findings += _check_knowledge(run_env, stack.env if stack else None)
    if stack:
        expected = {"worker", *state.alive(), *side_roles(env)}
        roles = {
            name: _check_role(name, home, state, stack.env) for name in _QUEUES if name in expected
        }
        if "inference" in roles and roles["inference"].status == "ok":
            findings = _add_routing_health(findings, stack.env)
        findings += roles.values()
    else:
        findings.append(_check_stopped_stack(state))
    return [*findings, _check_disk("home", home.path), _check_disk("cache", cache_dir())]


def _run_check(name: str, check: Callable[[], str], advice: str = "") -> Finding:
    try:
        return Finding(name, "ok", check())
    except CerebrumError as error:
        return Finding(name, "fail", error.message + advice)


def _check_program(program: Program) -> Finding:
    name = f"{program.name} program"
    if not program.installed():
        return Finding(name, "warn", "Not installed yet. `cerebrum up` downloads it.")
    # `ollama --version` would call whatever listens on Ollama's usual port.
    command = [str(program.binary), "--help" if program.name == "ollama" else "--version"]
    try:
        env = server_env(HOME=str(program.prefix))
        subprocess.run(command, env=env, capture_output=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        advice = f"Delete {program.prefix}, and it will be installed again."
        return Finding(name, "fail", f"It does not run ({error}). {advice}")
    return Finding(name, "ok", str(program.binary))


def _check_config(env: Environment, run_env: Environment) -> Iterator[Finding]:
    folder = settings.config_dir(run_env)
    try:
        variables = sorted(load_config(folder).key_variables)
        control.effective_env(env, starts_jobs=True)
    except CerebrumError as error:
        yield Finding("config", "fail", error.message)
        return
    yield Finding("config", "ok", str(folder))
    yield _run_check("registry", partial(_describe_registry, registry_path(run_env)))
    if present := [name for name in variables if run_env.get(name)]:
        yield Finding("keys", "ok", f"Set: {', '.join(present)}")
    elif variables:
        advice = f"For hosted models, set one of {', '.join(variables)}."
        yield Finding("keys", "warn", f"None is set, so only keyless models run. {advice}")
    if (scenarios := settings.scenarios_dir(run_env)) and not scenarios.is_dir():
        yield Finding("scenarios", "fail", f"{scenarios} is no folder. Fix CEREBRUM_SCENARIOS_DIR.")


def _describe_registry(path: Path) -> str:
    return f"{len(read_registry(path).registry.enabled):,} capabilities are enabled in {path}"


def _add_routing_health(findings: list[Finding], env: Environment) -> list[Finding]:
    """Add the inference role's health. Its live embedder test overrides the settings check."""
    try:
        health = probes.routing(env)
    except CerebrumError as error:
        return [*findings, Finding("routing", "fail", error.message)]
    if failure := health.embedder:
        failed = Finding("embedder", "fail", f"Routing by meaning is down. {failure.message}")
        findings = [failed if (f.name, f.status) == ("embedder", "ok") else f for f in findings]
    if failure := health.checkpoint:
        return [*findings, Finding("routing", "warn", failure.message)]
    return findings


def _check_knowledge(run_env: Environment, running: Environment | None) -> Iterator[Finding]:
    try:
        setup = Setup.read(run_env)
    except CerebrumError:
        return  # `_check_config` has reported it.
    key = setup.embedder.api_key_env
    if key and not run_env.get(key):
        yield Finding("embedder", "fail", f"{setup.stamp} needs a key: set {key}.")
    else:
        yield Finding("embedder", "ok", setup.stamp)
    yield _run_check("qdrant", partial(probes.qdrant, setup))
    if (folder := settings.knowledge_dir(run_env)) and not folder.is_dir():
        yield Finding("hub", "fail", f"{folder} is no folder. Fix CEREBRUM_KNOWLEDGE_DIR.")
    elif running:
        yield _run_check("hub", partial(probes.stored_knowledge, running, setup))


def _check_role(name: str, home: Home, state: State, env: Environment) -> Finding:
    process, advice = state.alive().get(name), f" See {home.log(name)}."
    if process and process.ready:
        return _run_check(name, partial(probes.polling, env, process.pid, _QUEUES[name]), advice)
    if failure := state.failures.get(name):
        last_line = failure.reason.rpartition("\n")[2]
        return Finding(name, "fail", f"It keeps failing to start: {last_line}{advice}")
    return Finding(name, "warn", "It is starting. Try again in a moment.")


def _check_stopped_stack(state: State) -> Finding:
    if alive := state.alive():
        advice = "`cerebrum up` takes them back, and `cerebrum down` stops them."
        return Finding("stack", "fail", f"Running unsupervised: {', '.join(alive)}. {advice}")
    return Finding("stack", "warn", "Not running. `cerebrum up` or `cerebrum run` starts it.")


def _check_disk(what: str, path: Path) -> Finding:
    name = f"{what} disk"
    existing = next(folder for folder in (path, *path.parents) if os.path.lexists(folder))
    if not (os.access(existing, os.W_OK | os.X_OK) and existing.is_dir()):
        variable = "CEREBRUM_HOME" if what == "home" else "CEREBRUM_CACHE_DIR"
        return Finding(name, "fail", f"Cannot write to {path}. Set {variable} to another folder.")
    free = shutil.disk_usage(existing).free
    detail = f"{free / _GB:.1f} GB free for {path}"
    if free >= _WARN_BELOW_BYTES:
        return Finding(name, "ok", detail)
    return Finding(
        name, "warn" if free >= _FAIL_BELOW_BYTES else "fail", f"Only {detail}. Make room."
    )
