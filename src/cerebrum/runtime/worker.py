"""The worker's entry point. A role is imported only in its own process."""

import argparse
import asyncio
import gc
import importlib
import os
import sys
import warnings

from cerebrum import settings
from cerebrum.errors import ErrorCode, InputError
from cerebrum.runtime import launcher, lazy_imports
from cerebrum.telemetry import logs, traces
from cerebrum.util.optional_imports import without_unused_extras
from cerebrum.util.worker_roles import ROLES, default_roles

_REQUIRED_VARIABLES = ("TEMPORAL_ADDRESS", "DATABASE_URL", "REDIS_URL")
_BACKGROUND_NICENESS = 10


def main() -> None:
    roles = _parse_roles()
    has_siblings = launcher.exit_with_launcher() or "CEREBRUM_ENV_FILE" in os.environ
    try:
        logs.configure("launcher" if roles[1:] else roles[0], os.environ)
        gc.disable()  # Imports leave little garbage, and looking for it slows them by a tenth.
        env = _load_environment()
        if len(roles) > 1:
            gc.enable()
            sys.exit(asyncio.run(launcher.launch(roles)))
        lazy_imports.install()
        asyncio.run(_serve(roles[0], env, ROLES.index(roles[0]) if has_siblings else 0))
    except InputError as error:
        print(f"The worker cannot start: {error}", file=sys.stderr)
        sys.exit(launcher.BAD_CONFIGURATION)
    # Cached workflows are dropped at exit, and their clean-up code then fails outside a workflow.
    sys.unraisablehook = lambda _: None
    warnings.simplefilter("ignore", RuntimeWarning)


def _parse_roles() -> list[str]:
    parser = argparse.ArgumentParser("worker.py", description="Run Cerebrum's worker roles.")
    default = "Default: all, but `api` only if CEREBRUM_API_PORT is set."
    parser.add_argument("roles", nargs="*", metavar="ROLE", help=f"{', '.join(ROLES)}. {default}")
    roles = list(dict.fromkeys(parser.parse_args().roles or default_roles(os.environ)))
    if unknown := [role for role in roles if role not in ROLES]:
        parser.error(f"there is no role '{unknown[0]}'. Use one of: {', '.join(ROLES)}.")
    return roles


def _load_environment() -> settings.Environment:
    from cerebrum.knowledge.config import KnowledgeSetup

    env = settings.environment()
    KnowledgeSetup.read(env)
    if missing := [name for name in _REQUIRED_VARIABLES if name not in env]:
        raise InputError(
            ErrorCode.INVALID_CONFIG,
            f"set {', '.join(missing)}, or use `cerebrum up` to embed them.",
        )
    return env


async def _serve(role: str, env: settings.Environment, port_offset: int) -> None:
    with without_unused_extras():
        from cerebrum.runtime.monitor import serve_monitoring

        module = importlib.import_module(f"{__package__}.roles.{role}")
    gc.freeze()
    gc.enable()
    if role == "background":  # after the imports, which a person may be waiting for
        os.nice(_BACKGROUND_NICENESS)  # before any thread starts, as each inherits it
    logs.forward_temporal_core()
    traces.start(role, env)
    try:
        async with serve_monitoring(role, env, port_offset):
            await module.serve(env)
    finally:
        traces.stop()
    if role != "jobs":
        os._exit(0)  # without waiting for a thread that is downloading or embedding


if __name__ == "__main__":
    main()
