"""Forwarding of a command's environment variables to a worker that may already be running."""

import os
from os.path import lexists
from pathlib import Path

from cerebrum import settings
from cerebrum.errors import ErrorCode, InputError
from cerebrum.programs.conda import cache_dir
from cerebrum.settings import Environment
from cerebrum.stack import secret_names
from cerebrum.stack.endpoints import LOOPBACK, SERVERS, Endpoints
from cerebrum.stack.home import Home, read_json

_FOLDERS = ("CEREBRUM_CONFIG_DIR", "CEREBRUM_SCENARIOS_DIR", "CEREBRUM_KNOWLEDGE_DIR")
_KNOWLEDGE = ("QDRANT_URL", "QDRANT_API_KEY", "EMBEDDING_PROVIDER", "EMBED_DIMENSIONS")
_PROVIDERS = ("OLLAMA_HOST", "ANTHROPIC_BASE_URL", "ANTHROPIC_WORKSPACE_ID", "OPENAI_BASE_URL")
_SETTINGS = (*_FOLDERS, *_KNOWLEDGE, *_PROVIDERS, "CEREBRUM_PUBLIC_URL")
_TEMPORAL_OPTIONS = ("TEMPORAL_NAMESPACE", "TEMPORAL_API_KEY", "TEMPORAL_TLS", "TEMPORAL_GRPC_META")


def merge(home: Home, env: Environment, *, starts_jobs: bool, live: bool) -> dict[str, str]:
    """Return the forwarded variables, with this command's environment merged in."""
    saved: dict[str, str] = read_json(home.env_file) if live or not starts_jobs else {}
    given = {name: value for name, value in env.items() if value or starts_jobs}
    services = _merge_services(saved, given, Endpoints.load(home))
    if live:
        _check_unchanged({k: v for k, v in saved.items() if _is_service(k)}, services)
    variables = {name: value for name, value in saved.items() if not _is_service(name)}
    if (url := saved.get("QDRANT_URL")) is not None and given.get("QDRANT_URL", url) != url:
        variables.pop("QDRANT_API_KEY", None)  # one server's key must not go to another
    variables |= {name: _absolute(name, given[name]) for name in _SETTINGS if name in given}
    variables |= {k: _absolute(k, given[k]) for k in settings.service_variables(given)}
    if live and not starts_jobs and variables | services == saved:
        changed = [name for name, value in given.items() if saved.get(name) != value]
        if not secret_names.may_name_any(changed, variables):
            return saved  # parsing the configuration would take longer than the command's own work
    try:
        variables |= {name: given[name] for name in _key_variables(variables) if name in given}
    except InputError:
        if starts_jobs or not live:
            raise
        return saved
    return variables | services


def process_env(home: Home, env: Environment, forwarded: Environment) -> dict[str, str]:
    """Return the supervisor's and workers' environment: the user's, minus what is forwarded."""
    # The bundled catalog's keys stay out even while another catalog is in use.
    forwardable = {*forwarded, *_SETTINGS, *SERVERS.values(), *_key_variables({})}
    variables = {
        name: value
        for name, value in env.items()
        if name not in forwardable and not name.startswith("TEMPORAL_")
    }
    if search_path := variables.get("PYTHONPATH"):
        folders = (str(Path(folder).absolute()) for folder in search_path.split(os.pathsep))
        variables["PYTHONPATH"] = os.pathsep.join(folders)
    return variables | {"CEREBRUM_HOME": str(home.path), "CEREBRUM_CACHE_DIR": str(cache_dir())}


def _key_variables(variables: Environment) -> list[str]:
    """Return the names of the variables that hold secrets. Raise if the settings are invalid."""
    from cerebrum.brain.registry.variables import registry_variables
    from cerebrum.knowledge.config import (
        KnowledgeSetup,  # keeps pydantic out of `status` and `down`
    )
    from cerebrum.llm.config import load_config
    from cerebrum.tools.config import secret_variables

    config = load_config(settings.config_dir(variables))
    embedder_key = KnowledgeSetup.read(variables, config).embedder.api_key_env
    named = secret_variables(variables) | registry_variables(variables)
    for_tools = [name for name in named if not _is_service(name)]
    return [*config.key_variables, *filter(None, [embedder_key]), *for_tools]


def _merge_services(
    saved: Environment, given: Environment, own: Endpoints | None
) -> dict[str, str]:
    """Return the external services' addresses, and the login for an external Temporal."""
    services = {name: value for name, value in saved.items() if _is_service(name)}
    if given.get("TEMPORAL_ADDRESS") not in (None, saved.get("TEMPORAL_ADDRESS")):
        services = _without_temporal(services)  # one server's key must not go to another
    services |= {k: _absolute(k, v) for k, v in given.items() if _is_service(k)}
    embedded = own.variables() if own else {}
    services = {
        name: value
        for name, value in services.items()
        if value and value.replace("localhost:", f"{LOOPBACK}:") != embedded.get(name)
    }
    return services if "TEMPORAL_ADDRESS" in services else _without_temporal(services)


def _check_unchanged(in_use: Environment, requested: Environment) -> None:
    if changed := sorted(k for k in {*in_use, *requested} if in_use.get(k) != requested.get(k)):
        raise InputError(
            ErrorCode.STACK_MISMATCH,
            f"The stack is running with a different {', '.join(changed)}. Run `cerebrum down` "
            "to switch, unset the variable to use the running stack, or set another CEREBRUM_HOME.",
        )


def _is_service(variable: str) -> bool:
    return variable in SERVERS.values() or variable.startswith(_TEMPORAL_OPTIONS)


def _without_temporal(services: Environment) -> dict[str, str]:
    return {name: value for name, value in services.items() if not name.startswith("TEMPORAL_")}


def _absolute_rule_paths(listed: str) -> str:
    """Make one path, or several between spaces, absolute. Those not found stay as given."""
    real = {name: str(Path(name).absolute()) for name in (listed, *listed.split()) if lexists(name)}
    unspaced = {name: path for name, path in real.items() if path.split() == [path]}
    return real.get(listed) or " ".join(unspaced.get(name, name) for name in listed.split())


def _absolute(variable: str, value: str) -> str:
    if variable == "SEMGREP_RULES":
        return _absolute_rule_paths(value)
    is_path = variable in _FOLDERS or variable.endswith("_PATH")
    return str(Path(value).expanduser().absolute()) if value and is_path else value
