"""The effect journal: a row for each tool call or deployment, written before it runs."""

import hashlib
from dataclasses import dataclass, field
from typing import Any, LiteralString
from uuid import UUID, uuid4

from pydantic import BaseModel

from cerebrum.payloads.activities.effects import EffectResult
from cerebrum.payloads.state.job import JobRef
from cerebrum.payloads.value import Value
from cerebrum.store.database import Repository
from cerebrum.store.journal.calls import LEASE_HOLDS, LEASE_S, recently_reconnected
from cerebrum.util import large_json

CONTEXT_EFFECT = "(context)"
_INDEXES_AND_ATTEMPTS = r"\[\d+\]|\.\d+(?=[/#>+=]|$)|[+=].*"
_ENTRY: LiteralString = """outcome, reused, name, fingerprint, taken_by,
    CASE WHEN fingerprint IS NULL THEN request END AS request"""


@dataclass(frozen=True)
class SerializedRequest:
    text: str
    fingerprint: str


def fingerprint_of(parts: list[Any]) -> str:
    """Return a hash of JSON data, whatever the order of its keys. The data may be large."""
    texts = (large_json.dumps(part, ensure_ascii=True, sort_keys=True) for part in parts)
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()


@dataclass(frozen=True)
class Effect:
    job: JobRef
    path: str
    level_id: str | None
    name: str
    request: Any
    """The arguments, as JSON data."""
    repeatable: bool
    """Whether it may run again when the outcome of an earlier try is unknown."""
    files: str | None = None
    """The state of the workspace, if the outcome depends on it."""
    key: str | None = None
    """The idempotency key of a write, which tells it from other writes with the same request."""
    holder: UUID = field(default_factory=uuid4)

    def serialize(self) -> SerializedRequest:
        """Call this in a thread: a request, such as a table to write, can be tens of megabytes."""
        fingerprint = fingerprint_of([self.name, self.request, self.files, self.key])
        return SerializedRequest(large_json.dumps(self.request, ensure_ascii=True), fingerprint)

    @property
    def _params(self) -> dict[str, object]:
        return {"run": self.job.root_run, "path": self.path, "holder": self.holder}

    def _request_params(self, request: SerializedRequest) -> dict[str, object]:
        named = {"name": self.name, "request": request.text, "fingerprint": request.fingerprint}
        return self._params | named


class EffectEntry(BaseModel):
    outcome: EffectResult | None
    leased: bool
    reused: bool
    name: str
    request: Any
    """Read only from a row that has no fingerprint."""
    fingerprint: str | None
    taken_by: str | None

    def is_for(self, effect: Effect, request: SerializedRequest) -> bool:
        """Whether the row is this effect's. After a reset or in a retry, it may be another's."""
        if self.fingerprint is None:
            return (self.name, self.request) == (effect.name, effect.request)
        return self.fingerprint == request.fingerprint


class EffectJournal(Repository):
    async def claim(self, effect: Effect, request: SerializedRequest) -> bool:
        """Write the effect's row and take its lease. Return whether the caller may run it."""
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
            effect._request_params(request)
            | {
                "job": effect.job.job_id,
                "level": effect.level_id,
                "lease": LEASE_S,
                "repeatable": effect.repeatable,
            },
        )
        return row is not None

    async def take_from_retried_job(
        self, effect: Effect, request: SerializedRequest
    ) -> EffectEntry | None:
        """Take the retried job's row for the same call, whatever its item index or attempt.

        Items move when a list is rebuilt, and an attempt that failed then may pass now.
        """
        row = await self._database.row(
            rf"""UPDATE effects SET taken_by = %(path)s WHERE root_run = %(run)s AND path = (
                    SELECT path FROM effects
                    WHERE root_run = %(run)s AND reused AND coalesce(taken_by, %(path)s) = %(path)s
                      AND (fingerprint = %(fingerprint)s OR (fingerprint IS NULL AND name = %(name)s
                           AND request::jsonb = %(request)s::jsonb))
                      AND regexp_replace(path, %(varying)s, '', 'g')
                          = regexp_replace(%(path)s, %(varying)s, '', 'g')
                    ORDER BY taken_by IS NULL, path <> %(path)s LIMIT 1 FOR UPDATE)
                RETURNING {_ENTRY}, false AS leased""",
            effect._request_params(request) | {"varying": _INDEXES_AND_ATTEMPTS},
        )
        return EffectEntry.model_validate(row) if row else None

    async def entry(self, effect: Effect) -> EffectEntry:
        row = await self._database.row(
            f"""SELECT {_ENTRY}, {LEASE_HOLDS} AS leased
                FROM effects WHERE root_run = %(run)s AND path = %(path)s""",
            effect._params | {"lease": LEASE_S},
        )
        entry = EffectEntry.model_validate(row)
        entry.leased |= recently_reconnected(self._database)
        return entry

    async def mark_reused(self, effect: Effect) -> None:
        """Record that an earlier job's work answers this effect, wherever its row has gone."""
        await self._database.rows(
            """UPDATE effects SET reused = true WHERE root_run = %(run)s AND holder = %(holder)s
                 AND path >= %(path)s AND path < %(path)s || '~'""",
            effect._params,
        )

    async def renew(self, effect: Effect) -> None:
        await self._database.rows(
            """UPDATE effects SET lease_until = now() + %(lease)s * interval '1 second'
               WHERE root_run = %(run)s AND path = %(path)s AND holder = %(holder)s""",
            effect._params | {"lease": LEASE_S},
        )

    async def close(self, effect: Effect, outcome: EffectResult) -> EffectResult:
        """Store the outcome unless the row has one already, and return the stored one."""
        stored = await self._database.value(
            """UPDATE effects SET outcome = coalesce(outcome, %(outcome)s), ended_at = now()
               WHERE root_run = %(run)s AND path = %(path)s RETURNING outcome""",
            effect._params | {"outcome": outcome.model_dump_json()},
        )
        return EffectResult.model_validate(stored)

    async def record_read(
        self, job: JobRef, name: str, value: Value | None, *, reused: bool = False
    ) -> Value | None:
        """Store and return what an activity read. A retry gets the earlier job's value instead."""
        outcome = EffectResult(output=value).model_dump_json()
        stored = await self._database.value(
            """INSERT INTO effects (root_run, path, job_id, name, request, holder, lease_until,
                                    outcome, ended_at, reused)
               VALUES (%s, %s, %s, %s, 'null', %s, now(), %s, now(), %s)
               ON CONFLICT (root_run, path) DO UPDATE
                   SET outcome = CASE WHEN effects.reused THEN effects.outcome
                                      ELSE excluded.outcome END
               RETURNING outcome""",
            [job.root_run, job.path + name, job.job_id, name, uuid4(), outcome, reused],
        )
        return EffectResult.model_validate(stored).output

    async def sources(self, job: JobRef) -> list[str]:
        """Return the sources that the root job, or the trial, and its sub-jobs have retrieved."""
        rows = await self._database.rows(
            """WITH within AS (
                   SELECT coalesce(min(trial.path), '') AS prefix
                   FROM jobs JOIN jobs trial ON trial.job_id = jobs.trial_id WHERE jobs.job_id = %s)
               SELECT DISTINCT json_array_elements_text(outcome->'sources') AS source
               FROM effects, within
               WHERE root_run = %s AND path >= prefix AND path < prefix || '~' ORDER BY 1""",
            [job.job_id, job.root_run],
        )
        return [row["source"] for row in rows]
