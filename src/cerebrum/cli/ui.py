"""`cerebrum ui`: the web pages, signed in."""

from __future__ import annotations

import os
import sys
import webbrowser
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from cerebrum import settings
from cerebrum.cli import output
from cerebrum.cli.connect import TEXT, with_client
from cerebrum.cli.gates import current_user
from cerebrum.errors import InputError

if TYPE_CHECKING:
    from cerebrum.client import Client
    from cerebrum.stack.control import Stack

_SIGNED_IN_FOR = timedelta(hours=12)
_NO_PAGES = (
    "No `api` role runs in the embedded stack, so there is no address to open. For a deployment, "
    "make a token with `cerebrum token create`, and paste it at its /signin."
)


@click.command()
@click.option(
    "--tenant", type=TEXT, default="default", show_default=True, help="Whose jobs to show."
)
@click.option(
    "--role",
    "roles",
    type=TEXT,
    multiple=True,
    help="A role to hold. Default: all that gates name.",
)
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@output.json_option
def ui(tenant: str, roles: tuple[str, ...], no_browser: bool, as_json: bool) -> None:
    """Open the web pages, signed in by a link that works once."""
    from cerebrum.stack import control
    from cerebrum.store.sessions import LINK_LIFETIME, Sessions
    from cerebrum.store.tokens import Tokens, check_names

    owner = current_user() or tenant
    check_names(tenant, roles, owner)

    async def work(client: Client, stack: Stack) -> str:
        address = control.await_api(os.environ).api_url
        if address is None:
            raise InputError("invalid_config", _NO_PAGES)
        held = roles or await _every_role(client, stack, tenant)
        _, token = await Tokens(client.database).create(tenant, held, owner, _SIGNED_IN_FOR)
        return f"{address}/signin/{await Sessions(client.database).link(token)}"

    url = with_client(work, starts_jobs=True)
    if as_json:
        output.emit({"url": url})
        return
    minutes = LINK_LIFETIME // timedelta(minutes=1)
    output.note(f"This link signs you in to '{tenant}'. It works once, within {minutes} minutes.")
    output.say(url)
    if not no_browser and _has_browser():
        webbrowser.open(url)


async def _every_role(client: Client, stack: Stack, tenant: str) -> list[str]:
    """Whoever can run this command can already decide any gate, with `cerebrum approve`."""
    from cerebrum.spec.loader import known_ids, load_bundle
    from cerebrum.spec.scenario import walk
    from cerebrum.tenants import for_tenant

    roles = {"admin", *(g.approver_role for g in await client.queries.approvals(tenant=tenant))}
    folder = settings.scenarios_dir(stack.env)
    for name in known_ids(folder):
        with suppress(InputError):
            bundle = await for_tenant(client.database, load_bundle(name, folder), tenant)
            levels = walk(bundle.scenarios[bundle.root].scenario.levels)
            roles |= {level.metadata.get("approver_role") for level in levels}
    return [role for role in roles if role]


def _has_browser() -> bool:
    """With no desktop, a text browser would take over the terminal and use up the link."""
    desktop = any(os.environ.get(name) for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))
    return desktop or sys.platform == "darwin"
