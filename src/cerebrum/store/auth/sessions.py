"""Browser sessions and one-time sign-in links. Each is valid only while its token is."""

import secrets
from datetime import timedelta
from typing import LiteralString

from cerebrum.store.auth.tokens import Token, TokenStore, hash_secret
from cerebrum.store.database import Repository

SESSION_LIFETIME = timedelta(days=7)
LINK_LIFETIME = timedelta(minutes=5)


class SessionStore(Repository):
    async def begin(self, token: Token) -> str:
        """Start a session, and return the secret for its cookie."""
        return await self._add(token, SESSION_LIFETIME, is_link=False)

    async def link(self, token: Token, lifetime: timedelta = LINK_LIFETIME) -> str:
        return await self._add(token, lifetime, is_link=True)

    async def authenticate(self, secret: str) -> Token | None:
        sql = """SELECT token_id FROM sessions
                 WHERE digest = %b AND NOT is_link AND expires_at > now()"""
        return await self._token(sql, secret)

    async def redeem_link(self, secret: str) -> Token | None:
        sql = """DELETE FROM sessions WHERE digest = %b AND is_link AND expires_at > now()
                 RETURNING token_id"""
        return await self._token(sql, secret)

    async def end(self, secret: str) -> None:
        await self._database.rows("DELETE FROM sessions WHERE digest = %b", [hash_secret(secret)])

    async def _token(self, sql: LiteralString, secret: str) -> Token | None:
        token_id = await self._database.value(sql, [hash_secret(secret)])
        return await TokenStore(self._database).get_active(token_id) if token_id else None

    async def _add(self, token: Token, lifetime: timedelta, *, is_link: bool) -> str:
        secret = secrets.token_urlsafe(32)
        await self._database.rows(
            """WITH swept AS (DELETE FROM sessions WHERE expires_at < now())
               INSERT INTO sessions VALUES (%b, %s, %s, now() + %s) ON CONFLICT DO NOTHING""",
            [hash_secret(secret), token.token_id, is_link, lifetime],
        )
        return secret
