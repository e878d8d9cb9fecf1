"""Experiments in Postgres: each one's design, its data set, and the trials that have ended."""

from datetime import datetime
from typing import Any, LiteralString

from pydantic import BaseModel

from cerebrum.payloads.experiments import DataRow, ExperimentRow, ExperimentSpec, Trial
from cerebrum.payloads.value import Value
from cerebrum.store.database import Repository

_EXPERIMENTS: LiteralString = """
    SELECT job_id AS id, tenant, status, result->'error' AS error, started_at, ended_at,
           max_cost_usd, micro_usd / 1e6 AS spent_usd, spec_ref, spec, root_run, ended_run,
           (result->>'estimated_usd')::float AS estimated_usd, coalesce(labels, '{}') AS labels,
           (SELECT count(*) FROM trials WHERE trials.job_id = jobs.job_id) AS jobs
    FROM experiments JOIN jobs USING (job_id)"""


class StoredExperiment(ExperimentRow):
    spec_ref: str
    spec: ExperimentSpec
    labels: dict[str, str]
    root_run: str
    ended_run: str | None


class StoredTrial(BaseModel):
    data: Trial
    output: Value | None


class ExperimentStore(Repository):
    async def add(self, job_id: str, spec_ref: str, spec: ExperimentSpec, usd: float) -> None:
        """Store the experiment and its rows, unless that is done. Its job must have a row."""
        await self._database.rows(
            """WITH added AS (
                   INSERT INTO experiments
                   SELECT job_id, %(ref)s, %(spec)s, %(usd)s FROM jobs WHERE job_id = %(id)s
                   ON CONFLICT DO NOTHING RETURNING job_id
               )
               INSERT INTO experiment_rows SELECT job_id, number - 1, data
               FROM added, blobs, json_array_elements(convert_from(content, 'UTF8')::json)
                   WITH ORDINALITY AS given (data, number)
               WHERE ref = %(rows)s""",
            {
                "id": job_id,
                "ref": spec_ref,
                "spec": spec.model_dump_json(),
                "usd": usd,
                "rows": spec.rows_ref,
            },
        )

    async def reopen(self, job_id: str, ended_run: str | None, usd: float) -> None:
        """Mark it as running again, if that run ended it. Unsettled trials will run again."""
        await self._database.rows(
            """WITH reopened AS (
                   UPDATE jobs SET status = 'running', result = NULL, ended_run = NULL,
                                   ended_at = NULL, cancelled_run = NULL
                   WHERE job_id = %(id)s AND ended_run = %(run)s RETURNING job_id
               ), dropped AS (
                   DELETE FROM trials WHERE job_id IN (TABLE reopened) AND is_unsettled
               )
               UPDATE experiments SET max_cost_usd = %(usd)s WHERE job_id IN (TABLE reopened)""",
            {"id": job_id, "run": ended_run, "usd": usd},
        )

    async def find(self, job_id: str) -> StoredExperiment | None:
        row = await self._database.row(f"{_EXPERIMENTS} WHERE job_id = %s", [job_id])
        return _experiment(row) if row else None

    async def newest(
        self, tenant: str | None, limit: int, before: tuple[datetime, str] | None = None
    ) -> list[StoredExperiment]:
        at, job_id = before or (None, None)
        rows = await self._database.rows(
            f"""{_EXPERIMENTS} WHERE tenant = coalesce(%(tenant)s, tenant)
                    AND coalesce((started_at, job_id) < (%(at)s::timestamptz, %(id)s::text), true)
                ORDER BY started_at DESC, job_id DESC LIMIT %(limit)s""",
            {"tenant": tenant, "at": at, "id": job_id, "limit": limit},
        )
        return list(map(_experiment, rows))

    async def spec(self, job_id: str) -> ExperimentSpec:
        sql = "SELECT spec FROM experiments WHERE job_id = %s"
        return ExperimentSpec.model_validate(await self._database.value(sql, [job_id]))

    async def rows(self, job_id: str, only: int | None = None) -> list[DataRow]:
        sql = """SELECT data FROM experiment_rows
                 WHERE job_id = %s AND row = coalesce(%s, row) ORDER BY row"""
        return [DataRow(**row["data"]) for row in await self._database.rows(sql, [job_id, only])]

    async def next_round(
        self, job_id: str, spec: ExperimentSpec, first: int
    ) -> tuple[int, DataRow, list[int]] | None:
        """Return the first round from `first` on that lacks a trial, its row, and those it has."""
        found = await self._database.row(
            """WITH RECURSIVE rounds (number, done) AS (
                   SELECT %(first)s::integer - 1, NULL::integer[]
                   UNION ALL
                   SELECT number + 1, ARRAY(
                       SELECT variant FROM trials WHERE job_id = %(id)s AND round = number + 1)
                   FROM rounds WHERE done IS NULL OR cardinality(done) = %(variants)s
               )
               SELECT number, done, data FROM rounds JOIN experiment_rows
                   ON job_id = %(id)s AND row = number %% %(rows)s
               WHERE cardinality(done) < %(variants)s AND number < %(rounds)s""",
            {
                "id": job_id,
                "first": first,
                "variants": len(spec.variants),
                "rows": spec.rows,
                "rounds": spec.rows * spec.repeat,
            },
        )
        return (found["number"], DataRow(**found["data"]), found["done"]) if found else None

    async def add_trial(self, job_id: str, round_: int, variant: int, trial: StoredTrial) -> None:
        is_unscored = any(report.status == "error" for report in trial.data.scorers.values())
        is_unsettled = is_unscored or trial.data.failed_in_outage
        output = trial.output and trial.output.model_dump_json()
        await self._database.rows(
            """INSERT INTO trials SELECT job_id, %s, %s, %s, %s, %s FROM experiments
               WHERE job_id = %s ON CONFLICT DO NOTHING""",
            [round_, variant, trial.data.model_dump_json(), output, is_unsettled, job_id],
        )

    async def trials(
        self, job_id: str, rounds: list[int] | None = None, *, with_outputs: bool = True
    ) -> list[StoredTrial]:
        rows = await self._database.rows(
            """SELECT data, CASE WHEN %s THEN output END AS output FROM trials
               WHERE job_id = %s AND coalesce(round = ANY(%s::integer[]), true)
               ORDER BY round, variant""",
            [with_outputs, job_id, rounds],
        )
        return [StoredTrial(**row) for row in rows]

    async def has_unsettled(self, job_id: str) -> bool:
        sql = "SELECT FROM trials WHERE job_id = %s AND is_unsettled LIMIT 1"
        return bool(await self._database.rows(sql, [job_id]))


def _experiment(row: dict[str, Any]) -> StoredExperiment:
    spec = ExperimentSpec.model_validate(row["spec"])
    return StoredExperiment(
        **row,
        variants=[variant.name for variant in spec.variants],
        scenario=spec.scenario,
        planned_jobs=spec.rows * spec.repeat * len(spec.variants),
    )
