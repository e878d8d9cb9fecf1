"""A job's plan, worked out before the job is started, as its tenant would get it."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from cerebrum import settings
from cerebrum.cli import output
from cerebrum.cli.connect import on_stack, with_client
from cerebrum.errors import InputError

if TYPE_CHECKING:
    from cerebrum.client import Client
    from cerebrum.payloads.job import JobInput
    from cerebrum.payloads.plan import Plan
    from cerebrum.spec.bundle import Bundle
    from cerebrum.stack.control import Stack
    from cerebrum.store.database import Database

T = TypeVar("T")


def with_database(work: Callable[[Database], Awaitable[T]]) -> T:
    return with_client(lambda client, _: work(client.database))


def tenants_plan(
    bundle: Bundle, given: JobInput, env: settings.Environment, *, starts_jobs: bool
) -> Plan:
    """The plan with the tenant's overrides, for which the stack may have to start."""
    from cerebrum.stack import control
    from cerebrum.tenants import for_tenant

    def merged(client: Client, _: Stack) -> Awaitable[Bundle]:
        return for_tenant(client.database, bundle, given.tenant)

    stack = control.running(os.environ)
    if stack and not starts_jobs:
        # Trying out another catalog or key must not hand it to the jobs under way.
        bundle = on_stack(stack, merged)
    elif stack or _may_have_overrides(given.tenant, starts_jobs):
        bundle = with_client(merged, starts_jobs=starts_jobs)
    return _plan(bundle, given, env)


def check_runnable(bundle: Bundle, given: JobInput, env: settings.Environment) -> None:
    """Refuse what can be without any service. Only a lack of models can an override mend."""
    try:
        _plan(bundle, given, env)
    except InputError as error:
        if error.code != "no_model":
            raise
        tenants_plan(bundle, given, env, starts_jobs=True)


def _plan(bundle: Bundle, given: JobInput, env: settings.Environment) -> Plan:
    from cerebrum.models.config import load_config
    from cerebrum.planning import compile_plan

    return compile_plan(bundle, given, load_config(settings.config_dir(env)), env)


def _may_have_overrides(tenant: str, starts_jobs: bool) -> bool:
    from cerebrum.stack.home import Home

    if not (os.environ.get("DATABASE_URL") or Home.of(os.environ).handover_file.exists()):
        return False  # Nothing has ever been stored.
    if not starts_jobs and tenant == "default":
        output.note("The stack is down, so any override of the tenant 'default' is left out.")
        return False
    return True
