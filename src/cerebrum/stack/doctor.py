"""`cerebrum doctor`: checks of all that a job needs. Nothing is started, installed or changed."""

import asyncio
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from cerebrum import settings
from cerebrum.brain.packs.listings import PackListings
from cerebrum.brain.registry.file import read_registry, registry_path
from cerebrum.brain.registry.flows import FlowIndex
from cerebrum.brain.registry.merging import merge
from cerebrum.errors import CerebrumError
from cerebrum.knowledge.config import KnowledgeSetup
from cerebrum.llm.config import load_config
from cerebrum.programs.conda import PROGRAMS, Program, cache_dir
from cerebrum.runtime.demand import ROLES_BY_QUEUE
from cerebrum.settings import Environment
from cerebrum.stack import control, probes
from cerebrum.stack.endpoints import embedded_servers
from cerebrum.stack.home import Home, read_json
from cerebrum.stack.services import server_env
from cerebrum.stack.state import StackState
from cerebrum.tools.config import find_connection, load_connections

_QUEUES = {"worker": settings.TASK_QUEUE} | {role: queue for queue, role in ROLES_BY_QUEUE.items()}
_GB = 1_000_000_000
_WARN_BELOW_BYTES = 2 * _GB
_FAIL_BELOW_BYTES = _GB // 10


@dataclass(frozen=True)
class Diagnosis:
    name: str
    status: Literal["ok", "warn", "fail"]
    detail: str


def run_checks(env: Environment) -> list[Diagnosis]:
    home = Home.of(env)
    state, stack = StackState.load(home), control.running(env)
    # What the next `run` would use: a stopped stack drops its forwarded variables.
    run_env = {**(stack.env if stack else {}), **env}
    embedded = embedded_servers(read_json(home.env_file) if stack else env)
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
        expected = {"worker", *state.alive(), *state.side_roles}
        names = [name for name in (*_QUEUES, "api") if name in expected]
        roles = {name: _check_role(name, home, state, stack.env) for name in names}
        if "inference" in roles and roles["inference"].status == "ok":
            findings = _add_routing_health(findings, stack.env, "inference" in state.resting)
        findings += roles.values()
    else:
        findings.append(_check_stopped_stack(state))
    return [*findings, _check_disk("home", home.path), _check_disk("cache", cache_dir())]


def _run_check(name: str, check: Callable[[], str], advice: str = "") -> Diagnosis:
    try:
        return Diagnosis(name, "ok", check())
    except CerebrumError as error:
        return Diagnosis(name, "fail", error.message + advice)


def _check_program(program: Program) -> Diagnosis:
    name = f"{program.name} program"
    if not program.installed():
        return Diagnosis(name, "warn", "Not installed yet. `cerebrum up` downloads it.")
    # `ollama --version` would call whatever listens on Ollama's usual port.
    command = [str(program.binary), "--help" if program.name == "ollama" else "--version"]
    try:
        env = server_env(HOME=str(program.prefix))
        subprocess.run(command, env=env, capture_output=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        advice = f"Delete {program.prefix}, and it will be installed again."
        return Diagnosis(name, "fail", f"It does not run ({error}). {advice}")
    return Diagnosis(name, "ok", str(program.binary))


def _check_config(env: Environment, run_env: Environment) -> Iterator[Diagnosis]:
    folder = settings.config_dir(run_env)
    try:
        variables = sorted(load_config(folder).key_variables)
        control.effective_env(env, starts_jobs=True)
    except CerebrumError as error:
        yield Diagnosis("config", "fail", error.message)
        return
    yield Diagnosis("config", "ok", str(folder))
    yield _run_check("registry", partial(_describe_registry, run_env))
    if present := [name for name in variables if run_env.get(name)]:
        yield Diagnosis("keys", "ok", f"Set: {', '.join(present)}")
    elif variables:
        advice = f"For hosted models, set one of {', '.join(variables)}."
        yield Diagnosis("keys", "warn", f"None is set, so only keyless models run. {advice}")
    yield from _check_connections(run_env)
    if (scenarios := settings.scenarios_dir(run_env)) and not scenarios.is_dir():
        yield Diagnosis(
            "scenarios", "fail", f"{scenarios} is no folder. Fix CEREBRUM_SCENARIOS_DIR."
        )


def _check_connections(run_env: Environment) -> Iterator[Diagnosis]:
    """Check their settings. Nothing is sent, since even a GET may count against a quota."""
    for name in load_connections(run_env):
        try:
            find_connection(name, run_env)
            yield Diagnosis(f"connection {name}", "ok", "Its variables are set.")
        except CerebrumError as error:
            yield Diagnosis(f"connection {name}", "warn", error.message)


def _describe_registry(run_env: Environment) -> str:
    file = read_registry(path := registry_path(run_env))
    packs = asyncio.run(PackListings().stored(file.packs, run_env))
    merged = merge(file, FlowIndex().read(settings.scenarios_dir(run_env)), packs)
    text = f"{len(merged.registry.enabled):,} capabilities are enabled, by {path}, flows and packs."
    if unlisted := ", ".join(state.pack.name for state in packs if state.listing is None):
        text += f" Not counted until `cerebrum capabilities` has listed them: {unlisted}."
    return text


def _add_routing_health(
    findings: list[Diagnosis], env: Environment, is_resting: bool
) -> list[Diagnosis]:
    """Add the inference role's health. Its live embedder test overrides the settings check."""
    try:
        health = probes.routing_health(env, is_resting)
    except CerebrumError as error:
        return [*findings, Diagnosis("routing", "fail", error.message)]
    if failure := health.embedder:
        failed = Diagnosis("embedder", "fail", f"Routing by meaning is down. {failure.message}")
        findings = [failed if (f.name, f.status) == ("embedder", "ok") else f for f in findings]
    if failure := health.checkpoint:
        return [*findings, Diagnosis("routing", "warn", failure.message)]
    return findings


def _check_knowledge(run_env: Environment, running: Environment | None) -> Iterator[Diagnosis]:
    try:
        setup = KnowledgeSetup.read(run_env)
    except CerebrumError:
        return  # `_check_config` has reported it.
    key = setup.embedder.api_key_env
    if key and not run_env.get(key):
        yield Diagnosis("embedder", "fail", f"{setup.stamp} needs a key: set {key}.")
    else:
        yield Diagnosis("embedder", "ok", setup.stamp)
    yield _run_check("qdrant", partial(probes.probe_qdrant, setup))
    if (folder := settings.knowledge_dir(run_env)) and not folder.is_dir():
        yield Diagnosis("hub", "fail", f"{folder} is no folder. Fix CEREBRUM_KNOWLEDGE_DIR.")
    elif running:
        yield _run_check("hub", partial(probes.check_knowledge, running, setup))


def _check_role(name: str, home: Home, state: StackState, env: Environment) -> Diagnosis:
    process, advice = state.alive().get(name), f" See {home.log(name)}."
    if name in state.resting:
        return Diagnosis(name, "ok", "Resting. It starts when there is work for it.")
    if process and process.ready:
        if name not in _QUEUES:
            return Diagnosis(name, "ok", f"pid {process.pid}")
        return _run_check(
            name, partial(probes.check_polling, env, process.pid, _QUEUES[name]), advice
        )
    if failure := state.failures.get(name):
        last_line = failure.reason.rpartition("\n")[2]
        return Diagnosis(name, "fail", f"It keeps failing to start: {last_line}{advice}")
    return Diagnosis(name, "warn", "It is starting. Try again in a moment.")


def _check_stopped_stack(state: StackState) -> Diagnosis:
    if alive := state.alive():
        advice = "`cerebrum up` takes them back, and `cerebrum down` stops them."
        return Diagnosis("stack", "fail", f"Running unsupervised: {', '.join(alive)}. {advice}")
    return Diagnosis("stack", "warn", "Not running. `cerebrum up` or `cerebrum run` starts it.")


def _check_disk(what: str, path: Path) -> Diagnosis:
    name = f"{what} disk"
    existing = next(folder for folder in (path, *path.parents) if os.path.lexists(folder))
    if not (os.access(existing, os.W_OK | os.X_OK) and existing.is_dir()):
        variable = "CEREBRUM_HOME" if what == "home" else "CEREBRUM_CACHE_DIR"
        return Diagnosis(name, "fail", f"Cannot write to {path}. Set {variable} to another folder.")
    free = shutil.disk_usage(existing).free
    detail = f"{free / _GB:.1f} GB free for {path}"
    if free >= _WARN_BELOW_BYTES:
        return Diagnosis(name, "ok", detail)
    return Diagnosis(
        name, "warn" if free >= _FAIL_BELOW_BYTES else "fail", f"Only {detail}. Make room."
    )
