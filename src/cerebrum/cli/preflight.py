"""Loading a scenario and compiling its plan before a job starts, to find errors early."""

from __future__ import annotations

import os
from collections.abc import Awaitable
from pathlib import Path
from typing import TYPE_CHECKING

from cerebrum import settings
from cerebrum.cli import output
from cerebrum.cli.connection import run_on_stack, with_client
from cerebrum.errors import ErrorCode, InputError

if TYPE_CHECKING:
    from cerebrum.jobs.client import JobClient
    from cerebrum.payloads.job import JobInput
    from cerebrum.payloads.plan import Plan
    from cerebrum.spec.bundle import Bundle
    from cerebrum.stack.control import Stack
    from cerebrum.store.jobs.cascades import CascadeReach


def compile_for_tenant(
    bundle: Bundle, job: JobInput, env: settings.Environment, *, starts_jobs: bool
) -> Plan:
    """Compile the plan with the tenant's overrides. Reading them may start the stack."""
    from cerebrum.jobs.tenants import bundle_for_tenant
    from cerebrum.stack import control

    def apply_overrides(client: JobClient, _: Stack) -> Awaitable[Bundle]:
        return bundle_for_tenant(client.database, bundle, job.tenant)

    stack = control.running(os.environ)
    if stack and not starts_jobs:
        # A dry run with another catalog or key must not pass it on to running jobs.
        bundle = run_on_stack(stack, apply_overrides)
    elif stack or _may_have_overrides(job.tenant, starts_jobs):
        bundle = with_client(apply_overrides, starts_jobs=starts_jobs)
    return _compile(bundle, job, env)


def past_cascades(plan: Plan, tenant: str) -> list[CascadeReach]:
    """Return how far past jobs' cascades went, if the plan has one and the stack is running."""
    from cerebrum.policy.retries import cascade_of
    from cerebrum.spec.scenario import walk
    from cerebrum.stack import control
    from cerebrum.store.jobs.cascades import cascade_reach

    levels = (level for each in plan.scenarios.values() for level in walk(each.scenario.levels))
    if not (any(map(cascade_of, levels)) and (stack := control.running(os.environ))):
        return []
    return run_on_stack(stack, lambda client, _: cascade_reach(client.database, tenant))


def check_runnable(bundle: Bundle, job: JobInput, env: settings.Environment) -> None:
    """Raise if the plan does not compile, without starting a service if possible."""
    try:
        _compile(bundle, job, env)
    except InputError as error:
        if error.code != ErrorCode.NO_MODEL:  # The only error that an override can fix.
            raise
        compile_for_tenant(bundle, job, env, starts_jobs=True)


def _compile(bundle: Bundle, job: JobInput, env: settings.Environment) -> Plan:
    from cerebrum.jobs.planning import compile_plan
    from cerebrum.llm.config import load_config

    return compile_plan(bundle, job, load_config(settings.config_dir(env)), env)


def _may_have_overrides(tenant: str, starts_jobs: bool) -> bool:
    from cerebrum.stack.home import Home

    if not (os.environ.get("DATABASE_URL") or Home.of(os.environ).env_file.exists()):
        return False  # Nothing has ever been stored.
    if not starts_jobs and tenant == "default":
        output.note("The stack is down, so any override of the tenant 'default' is left out.")
        return False
    return True


def load_scenario(scenario: str, folder: Path | None) -> tuple[Bundle, bool]:
    """Load a scenario by its id or its path. Return its bundle, and whether it was a path."""
    from cerebrum.jobs.loader import load_bundle, load_bundle_file

    if is_scenario_file(scenario):
        return load_bundle_file(Path(scenario).expanduser(), folder), True
    return load_bundle(scenario, folder), False


def is_scenario_file(scenario: str) -> bool:
    return scenario.lower().endswith((".yaml", ".yml")) or os.sep in scenario
