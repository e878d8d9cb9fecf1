"""A job's plan, worked out before the job is started, as its tenant would get it."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from cerebrum import settings
from cerebrum.cli import output
from cerebrum.errors import InputError

if TYPE_CHECKING:
    from cerebrum.payloads.job import JobInput
    from cerebrum.payloads.plan import Plan
    from cerebrum.spec.bundle import Bundle
    from cerebrum.store.database import Database

T = TypeVar("T")


def with_database(work: Callable[[Database], Awaitable[T]], *, starts_jobs: bool = False) -> T:
    from cerebrum.cli.connect import with_client

    return with_client(lambda client, _: work(client._database), starts_jobs=starts_jobs)


def tenants_plan(
    bundle: Bundle, given: JobInput, env: settings.Environment, *, dry_run: bool
) -> Plan:
    """Overrides are in Postgres, so they are fetched only when the answer hangs on them.

    For a real run that is when the base has no model: the worker applies them in any case.
    """
    from cerebrum.models.config import load_config
    from cerebrum.planning import compile_plan
    from cerebrum.tenants import for_tenant

    config = load_config(settings.config_dir(env))
    if not dry_run:
        try:
            return compile_plan(bundle, given, config, env)
        except InputError as error:
            if error.code != "no_model":
                raise
    if _may_have_overrides(given.tenant, dry_run):
        base = bundle
        bundle = with_database(
            lambda database: for_tenant(database, base, given.tenant), starts_jobs=not dry_run
        )
    return compile_plan(bundle, given, config, env)


def _may_have_overrides(tenant: str, dry_run: bool) -> bool:
    from cerebrum.stack import control
    from cerebrum.stack.home import Home

    if control.running(os.environ):
        return True
    if not (os.environ.get("DATABASE_URL") or Home.of(os.environ).handover_file.exists()):
        return False  # Nothing has ever been stored.
    if dry_run and tenant == "default":
        output.note("The stack is down, so any override of the tenant 'default' is left out.")
        return False
    return True
