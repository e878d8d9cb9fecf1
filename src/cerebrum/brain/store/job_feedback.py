"""A person's thumbs-up or thumbs-down on a `brain` job, which rewards its routing decision."""

from dataclasses import dataclass
from datetime import UTC, datetime

from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.activities.routing import Reward
from cerebrum.store.database import Repository


@dataclass(frozen=True)
class RatedDecision:
    decision_id: str
    capability: str | None
    is_right: bool | None
    """What a person last said of it, if anything."""


class JobFeedback(Repository):
    """It writes to Postgres itself, so a thumb needs neither the inference nor the learner role."""

    async def decision(self, job_id: str) -> RatedDecision | None:
        row = await self._database.row(
            """
            SELECT d->>'decision_id' AS decision_id, d->>'capability' AS capability, (
                SELECT score > 0.5 AND capability IS NOT DISTINCT FROM d->>'capability'
                FROM routing_rewards WHERE decision_id = d->>'decision_id' AND NOT is_automatic
                ORDER BY at DESC LIMIT 1
            ) AS is_right
            FROM job_routing_decision(%s) d WHERE d IS NOT NULL
            """,
            [job_id],
        )
        return RatedDecision(**row) if row else None

    async def give(self, job_id: str, tenant: str, *, is_right: bool) -> Reward:
        if (decision := await self.decision(job_id)) is None:
            raise InputError(ErrorCode.UNKNOWN_DECISION, "This job has no routing decision.")
        reward = Reward(
            decision_id=decision.decision_id,
            capability=decision.capability,
            score=float(is_right),
            at=datetime.now(UTC),
        )
        if decision.is_right != is_right:
            await self._database.rows(
                "SELECT add_routing_reward(%s, %s, %s, %s, %s, false)",
                [tenant, reward.decision_id, reward.capability, reward.score, reward.at],
            )
        return reward
