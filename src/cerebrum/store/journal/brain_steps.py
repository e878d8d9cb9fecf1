"""What the retry of a `brain` job finds of the earlier job's plan and calls."""

from typing import Any

from pydantic import BaseModel

from cerebrum.payloads.activities.effects import EffectResult
from cerebrum.payloads.state.job import JobRef
from cerebrum.store.database import Database

PLAN_EFFECT = "(plan)"


class ReusedEffect(BaseModel):
    request: Any
    outcome: EffectResult | None
    repeatable: bool | None


async def reused_effect(database: Database, job: JobRef, path: str) -> ReusedEffect | None:
    row = await database.row(
        """SELECT request, outcome, repeatable FROM effects
           WHERE root_run = %s AND path = %s AND reused""",
        [job.root_run, path],
    )
    return ReusedEffect(**row) if row else None
