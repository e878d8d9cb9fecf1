"""The gates that every page keeps at hand."""

from __future__ import annotations

from dataclasses import dataclass

from cerebrum.api.backend import Backend
from cerebrum.store.queries import Approval
from cerebrum.store.tokens import Token

SHOWN = 10
_COUNTED = 500


@dataclass(frozen=True)
class Dock:
    gates: list[Approval]
    waiting: str
    """How many the caller can decide, or nothing."""
    has_more: bool


async def dock_for(backend: Backend, caller: Token, job_id: str | None) -> Dock:
    """The gates of the job in view, whoever decides them, and then the caller's newest."""
    approvals = backend.queries.approvals
    mine = await approvals(tenant=caller.tenant, roles=caller.roles, limit=_COUNTED)
    gates = await approvals(tenant=caller.tenant, job_id=job_id, limit=SHOWN + 1) if job_id else []
    gates += [gate for gate in reversed(mine) if gate.job_id != job_id]
    count = f"{len(mine) or ''}{'+' * (len(mine) == _COUNTED)}"
    return Dock(gates[:SHOWN], count, has_more=len(gates) > SHOWN)
