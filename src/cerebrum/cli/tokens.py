"""`cerebrum token`: who may use the HTTP API."""

from __future__ import annotations

import os
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import click

from cerebrum.cli import output
from cerebrum.cli.connect import TEXT, with_client
from cerebrum.cli.gates import decision_of

if TYPE_CHECKING:
    from cerebrum.client import Client
    from cerebrum.stack.control import Stack
    from cerebrum.store.tokens import Token


@click.group()
def token() -> None:
    """Create, list and revoke tokens for the HTTP API."""


@token.command()
@click.option(
    "--tenant", type=TEXT, default="default", show_default=True, help="Whose jobs it reaches."
)
@click.option("--role", "roles", type=TEXT, multiple=True, help="A role for gates. Repeatable.")
@click.option("--owner", type=TEXT, help="Named in the audit trail. Default: your user name.")
@click.option("--days", type=click.IntRange(1, 36_500), metavar="N", help="Expire after N days.")
@output.json_option
def create(
    tenant: str, roles: tuple[str, ...], owner: str | None, days: int | None, as_json: bool
) -> None:
    """Print a new token. It cannot be shown again."""
    from cerebrum.stack import control
    from cerebrum.store.tokens import Tokens, check_names

    name = (decision_of("approve").by or tenant) if owner is None else owner
    check_names(tenant, roles, name)

    async def work(client: Client, _: Stack) -> tuple[str, Token]:
        control.await_api(os.environ)  # First, so that no token is made and never shown.
        lifetime = timedelta(days=days) if days else None
        return await Tokens(client.database).create(tenant, roles, name, lifetime)

    secret, made = with_client(work)
    if as_json:
        output.emit({"token": secret, **made.model_dump(mode="json")})
    else:
        output.note(f"Token {made.token_id}, for {name} in {tenant}. It is shown only this once.")
        output.say(secret)


@token.command("list")
@click.option("--tenant", type=TEXT, help="Only this tenant's.")
@output.json_option
def list_tokens(tenant: str | None, as_json: bool) -> None:
    """List tokens, oldest first."""
    from cerebrum.store.tokens import Tokens

    found = with_client(lambda client, _: Tokens(client.database).listed(tenant))
    if as_json:
        output.emit([each.model_dump(mode="json") for each in found])
        return
    output.table(
        ("ID", "TENANT", "OWNER", "ROLES", "STATE"),
        ((t.token_id, t.tenant, t.owner, ", ".join(t.roles), _state(t)) for t in found),
    )


@token.command()
@click.argument("which", metavar="ID|TOKEN", type=TEXT)
@output.json_option
def revoke(which: str, as_json: bool) -> None:
    """Withdraw a token at once, and end its open streams."""
    from cerebrum.store.tokens import Tokens

    revoked = with_client(lambda client, _: Tokens(client.database).revoke(which))
    if as_json:
        output.emit(revoked.model_dump(mode="json"))
    else:
        output.say(f"Token {revoked.token_id} of {revoked.owner} is revoked.")


def _state(of: Token) -> str:
    if of.revoked_at:
        return "revoked"
    if of.expires_at is None:
        return "active"
    past = of.expires_at <= datetime.now(UTC)
    return "expired" if past else f"active until {of.expires_at.astimezone():%Y-%m-%d %H:%M}"
