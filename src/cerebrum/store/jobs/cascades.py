"""How often each model of a cascade was reached, counted from jobs' events."""

import json
from collections import Counter, defaultdict
from datetime import date

from pydantic import BaseModel

from cerebrum.store.database import Database

_STEPS = """
    SELECT scenario_id, level_id, data->>'cascade' AS cascade, data->>'model' AS model,
           data->>'outcome' AS outcome, count(*)
    FROM events JOIN jobs USING (job_id)
    WHERE type = 'cascade_step'
      AND ts >= coalesce(%(since)s::date::timestamp AT TIME ZONE 'UTC', '-infinity')
      AND ts < coalesce((%(until)s::date + 1)::timestamp AT TIME ZONE 'UTC', 'infinity')
      AND (%(tenant)s::text IS NULL OR tenant = %(tenant)s)
      AND (%(job_id)s::text IS NULL OR job_id = %(job_id)s)
    GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 2, 3"""


class ModelReach(BaseModel):
    model: str
    reached: int
    """The runs that got as far as this model, whether or not it answered."""
    share: float
    """Those, as a share of all runs."""
    passed: int
    """The runs in which its answer passed the level's verifiers."""
    no_answer: int
    """The runs in which it was passed over, or gave no answer."""


class CascadeReach(BaseModel):
    """One level's cascade. If its list of models changed, each list is counted by itself."""

    scenario: str
    level: str
    runs: int
    models: list[ModelReach]


async def cascade_reach(
    database: Database,
    tenant: str | None = None,
    since: date | None = None,
    until: date | None = None,
    job_id: str | None = None,
) -> list[CascadeReach]:
    """Count the jobs that are still stored. `since` and `until` are days in UTC."""
    params = {"tenant": tenant, "since": since, "until": until, "job_id": job_id}
    counts: dict[tuple[str, ...], dict[str, Counter[str]]] = defaultdict(dict)
    for row in await database.rows(_STEPS, params):
        names = json.loads(row["cascade"])
        by_model = counts[row["scenario_id"], row["level_id"], *names]
        by_model.setdefault(row["model"], Counter())[row["outcome"]] += row["count"]
    cascades = []
    for (scenario, level, *names), by_model in counts.items():
        outcomes = {name: by_model.get(name, Counter()) for name in names}
        runs = max(each.total() for each in outcomes.values())
        models = [
            ModelReach(
                model=name,
                reached=each.total(),
                share=round(each.total() / runs, 4),
                passed=each["passed"],
                no_answer=each["no_answer"],
            )
            for name, each in outcomes.items()
        ]
        cascades.append(CascadeReach(scenario=scenario, level=level, runs=runs, models=models))
    return cascades
