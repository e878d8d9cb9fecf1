"""Signed-in browsers and one-time links. Each stands for a token, and ends when that does."""

from __future__ import annotations

import secrets
from datetime import timedelta

from cerebrum.store.database import Database
from cerebrum.store.tokens import Token, Tokens, digest_of

SESSION_LIFETIME = timedelta(days=7)
LINK_LIFETIME = timedelta(minutes=5)


class Sessions:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def begin(self, token: Token) -> str:
        """The secret for a browser's cookie."""
        return await self._add(token, SESSION_LIFETIME, is_link=False)

    async def link(self, token: Token, lifetime: timedelta = LINK_LIFETIME) -> str:
        return await self._add(token, lifetime, is_link=True)

    async def proved_by(self, secret: str) -> Token | None:
        row = await self._database.row(
            """SELECT token_id FROM sessions
               WHERE digest = %b AND NOT is_link AND expires_at > now()""",
            [digest_of(secret)],
        )
        return await Tokens(self._database).in_force(row["token_id"]) if row else None

    async def use_link(self, secret: str) -> Token | None:
        row = await self._database.row(
            """DELETE FROM sessions WHERE digest = %b AND is_link AND expires_at > now()
               RETURNING token_id""",
            [digest_of(secret)],
        )
        return await Tokens(self._database).in_force(row["token_id"]) if row else None

    async def end(self, secret: str) -> None:
        await self._database.rows(
            "DELETE FROM sessions WHERE digest = %b RETURNING 1", [digest_of(secret)]
        )

    async def _add(self, token: Token, lifetime: timedelta, *, is_link: bool) -> str:
        secret = secrets.token_urlsafe(32)
        await self._database.rows(
            """WITH swept AS (DELETE FROM sessions WHERE expires_at < now())
               INSERT INTO sessions VALUES (%b, %s, %s, now() + %s)
               ON CONFLICT DO NOTHING RETURNING 1""",
            [digest_of(secret), token.token_id, is_link, lifetime],
        )
        return secret
