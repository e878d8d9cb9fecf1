"""Recent chat requests, by hash, so that a client's retry joins the job that it already started."""

import asyncio
import uuid
from collections.abc import Sequence
from datetime import timedelta
from typing import Literal

from cerebrum.store.database import Database

RequestState = Literal["abandoned", "connected", "answered"]
_LEASE = timedelta(seconds=15)
_DISCONNECT_DELAY_S = 0.3


class ChatRequestClaim:
    """One HTTP request's hold on a job. It is a lease, so a crashed process leaves none."""

    def __init__(self, database: Database, tenant: str, fingerprint: str) -> None:
        self._database = database
        self._tenant = tenant
        self._fingerprint = fingerprint
        self._holder = uuid.uuid4()

    async def acquire(self, joins: Sequence[RequestState], new_job_id: str) -> str:
        """Return the job of an identical request, or else `new_job_id`.

        `joins` has the states that the other request may be in, in order of preference.
        """
        if "connected" not in joins and await self._has_connected_duplicate():
            # A client that hangs up and asks again can be here before its hang-up is recorded.
            await asyncio.sleep(_DISCONNECT_DELAY_S)
        job_id = await self._database.value(
            "SELECT claim_chat_request(%s, %s, %s, %s, %s, %s)",
            [self._tenant, self._fingerprint, self._holder, list(joins), new_job_id, _LEASE],
        )
        return str(job_id)

    async def renew(self) -> None:
        await self._update(_LEASE, answered=False)

    async def release(self, *, answered: bool) -> None:
        await self._update(timedelta(0), answered=answered)

    async def _update(self, lease: timedelta, *, answered: bool) -> None:
        await self._database.rows(
            """UPDATE chat_requests SET held_until = now() + %s, answered = %s
               WHERE fingerprint = %s AND holder = %s AND NOT answered""",
            [lease, answered, self._fingerprint, self._holder],
        )

    async def _has_connected_duplicate(self) -> bool:
        sql = "SELECT FROM chat_requests WHERE fingerprint = %s AND held_until > now() LIMIT 1"
        return bool(await self._database.rows(sql, [self._fingerprint]))
