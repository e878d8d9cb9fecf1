"""The call journal: a row for each send to a model, written before it goes out."""

import asyncio
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, LiteralString
from uuid import UUID

from pydantic import BaseModel, Field

from cerebrum.catalog.pricing import Usage
from cerebrum.payloads.activities.core import CallFailure, Charge, Spent
from cerebrum.payloads.budget import Amount
from cerebrum.payloads.messages import AssistantMessage, ModelRequest
from cerebrum.payloads.state.job import JobRef
from cerebrum.spec.scenario import Budget, Effort
from cerebrum.store.database import Database
from cerebrum.util.values import is_none

LEASE_S = 5
# No lease can be renewed while Postgres is down, so none expires until its holder has had time to
# reconnect. Every worker can see a restart, but another outage only if it was running at the time.
LEASE_HOLDS: LiteralString = """now() < greatest(
    lease_until, pg_postmaster_start_time() + 2 * %(lease)s * interval '1 second')"""

# A client that cancels does not know the run id, so its mark is empty until the workflow sets it.
# A root job's mark stops its sub-jobs too, unless a reset has started it again since.
_IS_STOPPED: LiteralString = """EXISTS (
    SELECT FROM jobs WHERE job_id IN (caller.job_id, caller.root_id) AND (
        cancelled_run = caller.run_id
        OR (job_id = caller.root_id AND NOT caller.after_reset
            AND (cancelled_run = '' OR (job_id <> caller.job_id AND cancelled_run <> '')))))"""
_CALLER: LiteralString = """(SELECT %(job)s::text AS job_id, %(root)s::text AS root_id,
    %(run_id)s::text AS run_id, %(after_reset)s::boolean AS after_reset) caller"""
_OWN_ROW: LiteralString = """root_run = %(run)s AND path = %(path)s AND send = %(send)s
    AND holder = %(holder)s"""
_RENEWAL_BATCH_S = 0.2
_NOT_IN_FINGERPRINT: dict[str, Any] = {
    **dict.fromkeys(("max_output_tokens", "effort", "counted_tokens"), True),
    # A file's id is a hash of its content.
    "messages": {"__all__": {"parts": {"__all__": {"measurements", "sent_as"}}}},
}


class JournaledRequest(ModelRequest, frozen=True):
    """A request as its row holds it."""

    sent_system: str | None = Field(None, exclude_if=is_none)
    """The system prompt as it was sent, if the reply's schema was added to it."""

    @property
    def is_partial(self) -> bool:
        """Whether it holds only a tool loop's last exchange, and earlier rows hold the rest."""
        return bool(self.last_results) and len(self.messages) == 2


class Send(BaseModel):
    """One request sent. With no `reply` or `failure` it is charged its whole reservation."""

    model: str
    activity: str
    effort: Effort | None
    amount: Amount
    usage: Usage | None = None
    reply: str | None = None
    turn: AssistantMessage | None = None
    """The whole message, if it calls tools."""
    failure: CallFailure | None = None
    leased: bool = False
    reused: bool = False
    job_stopped: bool = False
    fingerprint: str | None = None
    request: ModelRequest | None = None
    """Set only if there is no fingerprint, as in a row that version 0.1.0 wrote."""

    def matches(self, request: ModelRequest) -> bool:
        if self.request:
            return fingerprint(self.request) == fingerprint(_latest_turn(request))
        return self.fingerprint == fingerprint(request)

    @property
    def charge(self) -> Charge:
        return Charge(model=self.model, amount=self.amount, usage=self.usage, effort=self.effort)


@dataclass(frozen=True)
class SendSlot:
    """Identifies one row of the journal, and the holder that may write it."""

    job: JobRef
    path: str
    number: int
    holder: UUID
    run_id: str = ""
    """The Temporal run that makes the call."""

    @property
    def _params(self) -> dict[str, object]:
        return {
            "run": self.job.root_run,
            "path": self.path,
            "send": self.number,
            "holder": self.holder,
            "lease": LEASE_S,
            "job": self.job.job_id,
            "root": self.job.root_id,
            "run_id": self.run_id,
            "after_reset": self.job.after_reset,
        }


class ClaimOutcome(Enum):
    CLAIMED = auto()
    STALE = auto()
    """Another sender has its number, a late reply has arrived, or the job is stopping."""
    NO_ROOM = auto()
    """It does not fit under its tenant's caps just now."""


class CallJournal:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._renewing: tuple[list[SendSlot], asyncio.Task[set[UUID]]] | None = None

    async def sends(self, job: JobRef, path: str) -> list[Send]:
        rows = await self._database.rows(
            f"""SELECT model, activity, request->>'effort' AS effort, micro_usd, tokens, usage,
                       reply, turn, failure, ended_at IS NULL AS open, {LEASE_HOLDS} AS leased,
                       reused, fingerprint,
                       CASE WHEN fingerprint IS NULL THEN request END AS request
                FROM calls WHERE root_run = %(run)s AND path = %(path)s ORDER BY send""",
            {"run": job.root_run, "path": path, "lease": LEASE_S},
        )
        for row in rows:
            row["leased"] = row.pop("open") and (
                row["leased"] or recently_reconnected(self._database)
            )
        return [Send(**row, amount=Amount.model_validate(row)) for row in rows]

    async def spent(self, job: JobRef, prefix: str) -> Spent:
        """Return the cost of all calls under a path, such as a job's with its sub-jobs'."""
        (row,) = await self._database.rows(
            """SELECT coalesce(sum(micro_usd), 0) AS micro_usd, coalesce(sum(tokens), 0) AS tokens,
                      coalesce(sum(micro_usd) FILTER (WHERE usage IS NULL), 0) / 1e6 AS estimated
               FROM calls WHERE root_run = %s AND path >= %s AND path < %s""",
            [job.root_run, prefix, prefix + "~"],  # Paths are ASCII, and none holds a tilde.
        )
        return Spent(amount=Amount.model_validate(row), estimated_usd=row["estimated"])

    async def lost(self, job: JobRef) -> Amount:
        """Return the part of a job's cost that was charged for interrupted calls."""
        row = await self._database.row(
            """SELECT coalesce(sum(micro_usd), 0) AS micro_usd, coalesce(sum(tokens), 0) AS tokens
               FROM calls WHERE root_run = %s AND path >= %s AND path < %s AND reply IS NULL
                AND (failure->>'fault' = ANY(%s) OR (failure IS NULL AND ended_at IS NULL))""",
            [job.root_run, job.path, job.path + "~", ["stream_cut", "timeout", "unavailable"]],
        )
        return Amount.model_validate(row)

    async def remaining_budget(self, job: JobRef) -> tuple[Amount, Amount]:
        """Return what is left of the root job's budget, and how much of its spend is in flight."""
        (row,) = await self._database.rows(
            f"""SELECT (SELECT input->'budget' FROM jobs WHERE job_id = %(root)s) AS budget,
                       coalesce(sum(micro_usd), 0) AS micro_usd, coalesce(sum(tokens), 0) AS tokens,
                       coalesce(sum(micro_usd) FILTER (WHERE open), 0) AS open_micro_usd,
                       coalesce(sum(tokens) FILTER (WHERE open), 0) AS open_tokens
                FROM (SELECT *, ended_at IS NULL AND {LEASE_HOLDS} AS open FROM calls
                      WHERE root_run = %(run)s) sends""",
            {"root": job.root_id, "run": job.root_run, "lease": LEASE_S},
        )
        left = Amount.of(Budget.model_validate(row["budget"])) - Amount.model_validate(row)
        return left, Amount(micro_usd=row["open_micro_usd"], tokens=row["open_tokens"])

    async def withdraw(self, slot: SendSlot) -> None:
        """Delete a claimed row whose request was not sent."""
        # The running totals follow a row's changes, but outlive its deletion.
        zeroing = f"UPDATE calls SET micro_usd = 0, tokens = 0 WHERE {_OWN_ROW}"
        await self._database.rows(zeroing, slot._params)
        await self._database.rows(f"DELETE FROM calls WHERE {_OWN_ROW}", slot._params)

    async def claim(
        self,
        slot: SendSlot,
        level_id: str,
        send: Send,
        request: ModelRequest,
        seen: Sequence[Send] = (),
        *,
        extends: bool = False,
        sent_system: str | None = None,
    ) -> ClaimOutcome:
        """Commit the row, which also reserves its amount under the tenant's caps.

        `seen` are the path's earlier sends, as the caller has read them. If the request `extends`
        the previous turn's and changes nothing in it, only what it adds is stored.
        """
        stored = (
            _latest_turn(request)
            if extends
            else JournaledRequest(**dict(request), sent_system=sent_system)
        )
        (row,) = await self._database.rows(
            f"""WITH room AS MATERIALIZED (
                    SELECT fits_caps(%(tenant)s, %(holder)s, %(micro_usd)s, %(outage)s) AS fits
                ), claimed AS (
                    INSERT INTO calls (root_run, path, send, job_id, level_id, model, request,
                                       activity, holder, lease_until, micro_usd, tokens,
                                       fingerprint, billed_to)
                    SELECT %(run)s, %(path)s, %(send)s, %(job)s, %(level)s, %(model)s, %(request)s,
                           %(activity)s, %(holder)s, now() + %(lease)s * interval '1 second',
                           %(micro_usd)s, %(tokens)s, %(fingerprint)s, %(tenant)s
                    FROM room, {_CALLER}
                    WHERE fits AND NOT {_IS_STOPPED} AND %(replies)s = (
                        SELECT count(reply) FROM calls WHERE root_run = %(run)s AND path = %(path)s)
                    ON CONFLICT (root_run, path, send)
                        DO UPDATE SET lease_until = excluded.lease_until
                        WHERE calls.holder = excluded.holder
                    RETURNING 1
                )
                SELECT fits, EXISTS (SELECT FROM claimed) AS claimed FROM room""",
            slot._params
            | dict(send.amount)
            | {
                "tenant": slot.job.tenant,
                "outage": recently_reconnected(self._database),
                "level": level_id,
                "model": send.model,
                "request": stored.model_dump_json(),
                "activity": send.activity,
                "fingerprint": fingerprint(request),
                "replies": sum(earlier.reply is not None for earlier in seen),
            },
        )
        if row["claimed"]:
            return ClaimOutcome.CLAIMED
        return ClaimOutcome.STALE if row["fits"] else ClaimOutcome.NO_ROOM

    async def renew(self, slot: SendSlot) -> bool:
        """Extend the lease, and return whether the job is stopping.

        Renewals at about the same time are batched into one statement.
        """
        if self._renewing is None:
            self._renewing = [], asyncio.create_task(self._renew_all())
        slots, renewing = self._renewing
        slots.append(slot)
        return slot.holder in await asyncio.shield(renewing)

    async def _renew_all(self) -> set[UUID]:
        await asyncio.sleep(_RENEWAL_BATCH_S)
        assert self._renewing is not None
        slots, self._renewing = self._renewing[0], None
        rows = await self._database.rows(
            f"""UPDATE calls SET lease_until = now() + %(lease)s * interval '1 second'
                FROM (SELECT *, job AS job_id, root AS root_id FROM json_to_recordset(%(slots)s)
                      AS slot (run text, path text, send integer, job text, root text, run_id text,
                               after_reset boolean)) caller
                WHERE (root_run, calls.path, calls.send) = (run, caller.path, caller.send)
                RETURNING holder, {_IS_STOPPED} AS stopped""",
            {"slots": json.dumps([slot._params for slot in slots], default=str), "lease": LEASE_S},
        )
        return {row["holder"] for row in rows if row["stopped"]}

    async def stop(self, job_id: str, run_id: str = "") -> None:
        """Reject the job's new sends, and make every worker abort those in flight."""
        await self._database.rows(
            """UPDATE jobs SET cancelled_run = coalesce(nullif(%s, ''), cancelled_run, '')
               WHERE job_id = %s AND ended_at IS NULL""",
            [run_id, job_id],
        )

    async def is_stopped(self, slot: SendSlot) -> bool:
        found = await self._database.rows(
            f"SELECT FROM {_CALLER} WHERE {_IS_STOPPED}", slot._params
        )
        return bool(found)

    async def charges(self, job: JobRef, paths: list[str]) -> dict[str, list[Charge]]:
        rows = await self._database.rows(
            """SELECT path, model, request->>'effort' AS effort, micro_usd, tokens, usage
               FROM calls WHERE root_run = %s AND path = ANY(%s) ORDER BY send""",
            [job.root_run, paths],
        )
        charges: dict[str, list[Charge]] = {path: [] for path in paths}
        for row in rows:
            charges[row["path"]].append(Charge(**row, amount=Amount.model_validate(row)))
        return charges

    async def close(self, slot: SendSlot, send: Send) -> tuple[bool, bool]:
        """Store the outcome. Return whether the job is stopping, and whether spend is capped."""
        row = await self._database.row(
            f"""UPDATE calls SET micro_usd = %(micro_usd)s, tokens = %(tokens)s, usage = %(usage)s,
                                reply = %(reply)s, turn = %(turn)s, failure = %(failure)s,
                                ended_at = now()
               WHERE {_OWN_ROW}
               RETURNING (SELECT {_IS_STOPPED} FROM {_CALLER}) AS stopped, EXISTS (
                   SELECT FROM caps WHERE tenant = billed_to AND kind <> 'calls') AS capped""",
            slot._params
            | dict(send.amount)
            | {
                "usage": send.usage and send.usage.model_dump_json(),
                "reply": send.reply,
                "turn": send.turn and send.turn.model_dump_json(),
                "failure": send.failure and send.failure.model_dump_json(),
            },
        )
        return (row["stopped"], row["capped"]) if row else (False, False)


def recently_reconnected(database: Database) -> bool:
    return database.seconds_since_failure < LEASE_S


def fingerprint(request: ModelRequest) -> str:
    """Hash the request, without the fields that vary with budget and model."""
    request = request.with_history(0)  # A job and its retries have one history, however it is cut.
    text = request.model_dump_json(exclude=_NOT_IN_FINGERPRINT, exclude_defaults=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _latest_turn(request: ModelRequest) -> ModelRequest:
    """Return the request without what the rows of earlier turns already hold."""
    if not request.last_results:
        return request
    latest = {"messages": request.messages[-2:], "system": None, "tools": []}
    return request.model_copy(update=latest)
