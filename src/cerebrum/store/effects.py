"""The journal of effects: a row for each, written before it happens."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from uuid import UUID, uuid4

from pydantic import BaseModel

from cerebrum.payloads.state import JobRef
from cerebrum.payloads.value import Value
from cerebrum.payloads.work_steps import Outcome
from cerebrum.store.database import Database
from cerebrum.store.journal import LEASE_HOLDS, LEASE_S, just_back

CONTEXT = "(context)"


@dataclass(frozen=True)
class Effect:
    job: JobRef
    path: str
    level_id: str | None
    name: str
    request: Any
    """JSON data that says what is asked for."""
    repeatable: bool
    """Whether it may be done again when nobody knows if it was."""
    files: str | None = None
    """The state of the workspace, if the outcome depends on it."""
    holder: UUID = field(default_factory=uuid4)

    @cached_property
    def fingerprint(self) -> str:
        asked = json.dumps([self.name, self.request, self.files], sort_keys=True)
        return hashlib.sha256(asked.encode()).hexdigest()

    @property
    def _params(self) -> dict[str, object]:
        return {"run": self.job.root_run, "path": self.path, "holder": self.holder}


class Entry(BaseModel):
    outcome: Outcome | None
    leased: bool
    reused: bool
    name: str
    request: Any
    fingerprint: str | None
    taken_by: str | None

    def is_for(self, effect: Effect) -> bool:
        """After a reset or in a retry, the row at an effect's path may be another request's."""
        if self.fingerprint is None:
            return (self.name, self.request) == (effect.name, effect.request)
        return self.fingerprint == effect.fingerprint


class Effects:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def claim(self, effect: Effect) -> bool:
        row = await self._database.row(
            """INSERT INTO effects (root_run, path, job_id, level_id, name, request, holder,
                                    lease_until, fingerprint, repeatable)
               VALUES (%(run)s, %(path)s, %(job)s, %(level)s, %(name)s, %(request)s, %(holder)s,
                       now() + %(lease)s * interval '1 second', %(fingerprint)s, %(repeatable)s)
               ON CONFLICT (root_run, path) DO UPDATE
                   SET holder = excluded.holder, lease_until = excluded.lease_until,
                       name = excluded.name, request = excluded.request,
                       fingerprint = excluded.fingerprint, repeatable = excluded.repeatable,
                       reused = false
                   WHERE effects.outcome IS NULL AND (effects.holder = excluded.holder
                      OR (%(repeatable)s AND effects.lease_until < now()))
               RETURNING 1""",
            effect._params
            | {
                "job": effect.job.job_id,
                "level": effect.level_id,
                "name": effect.name,
                "request": json.dumps(effect.request),
                "fingerprint": effect.fingerprint,
                "lease": LEASE_S,
                "repeatable": effect.repeatable,
            },
        )
        return row is not None

    async def take_earlier(self, effect: Effect) -> Entry | None:
        """The retried job's row for the same call, even from another item's place or attempt.

        Items move when a list is made anew, and an attempt that failed then may pass now.
        """
        row = await self._database.row(
            r"""UPDATE effects SET taken_by = %(path)s WHERE root_run = %(run)s AND path = (
                    SELECT path FROM effects
                    WHERE root_run = %(run)s AND reused AND coalesce(taken_by, %(path)s) = %(path)s
                      AND (fingerprint = %(fingerprint)s OR (fingerprint IS NULL AND name = %(name)s
                                                             AND request::text = %(request)s))
                      AND regexp_replace(path, %(varying)s, '', 'g')
                          = regexp_replace(%(path)s, %(varying)s, '', 'g')
                    ORDER BY taken_by IS NULL, path <> %(path)s LIMIT 1 FOR UPDATE)
                RETURNING outcome, reused, name, request, fingerprint, taken_by, false AS leased""",
            effect._params
            | {
                "fingerprint": effect.fingerprint,
                "name": effect.name,
                "request": json.dumps(effect.request),
                "varying": r"\[\d+\]|\.\d+(?=[/#>+=]|$)|[+=].*",
            },
        )
        return Entry.model_validate(row) if row else None

    async def entry(self, effect: Effect) -> Entry:
        row = await self._database.row(
            f"""SELECT outcome, reused, name, request, fingerprint, taken_by,
                       {LEASE_HOLDS} AS leased
                FROM effects WHERE root_run = %(run)s AND path = %(path)s""",
            effect._params | {"lease": LEASE_S},
        )
        entry = Entry.model_validate(row)
        entry.leased |= just_back(self._database)
        return entry

    async def renew(self, effect: Effect) -> None:
        await self._database.rows(
            """UPDATE effects SET lease_until = now() + %(lease)s * interval '1 second'
               WHERE root_run = %(run)s AND path = %(path)s AND holder = %(holder)s""",
            effect._params | {"lease": LEASE_S},
        )

    async def close(self, effect: Effect, outcome: Outcome) -> Outcome:
        """The first outcome stands, and is returned to any later one."""
        rows = await self._database.rows(
            """UPDATE effects SET outcome = coalesce(outcome, %(outcome)s), ended_at = now()
               WHERE root_run = %(run)s AND path = %(path)s RETURNING outcome""",
            effect._params | {"outcome": outcome.model_dump_json()},
        )
        return Outcome.model_validate(rows[0]["outcome"])

    async def note(
        self, job: JobRef, name: str, value: Value | None, *, reused: bool = False
    ) -> Value | None:
        """Keep what a step read, and return it. In a retry, what the earlier job read stands."""
        (row,) = await self._database.rows(
            """INSERT INTO effects (root_run, path, job_id, name, request, holder, lease_until,
                                    outcome, ended_at, reused)
               VALUES (%s, %s, %s, %s, 'null', %s, now(), %s, now(), %s)
               ON CONFLICT (root_run, path) DO UPDATE
                   SET outcome = CASE WHEN effects.reused THEN effects.outcome
                                      ELSE excluded.outcome END
               RETURNING outcome""",
            [
                job.root_run,
                job.path + name,
                job.job_id,
                name,
                uuid4(),
                Outcome(output=value).model_dump_json(),
                reused,
            ],
        )
        return Outcome.model_validate(row["outcome"]).output

    async def sources(self, job: JobRef) -> list[str]:
        """What the root job and its sub-jobs have retrieved."""
        rows = await self._database.rows(
            """SELECT DISTINCT json_array_elements_text(outcome->'sources') AS source
               FROM effects WHERE root_run = %s ORDER BY 1""",
            [job.root_run],
        )
        return [row["source"] for row in rows]
