"""Writes to a job's record: opening it, adding events and closing it."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple
from uuid import UUID

from psycopg.types.json import Jsonb

from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.activities.core import EventBatch
from cerebrum.payloads.job import JobResult, ScenarioStamp
from cerebrum.payloads.state.job import JobRef, JobState
from cerebrum.store.database import Database
from cerebrum.store.knowledge import KnowledgeStatus

_INPUT_FIELDS = {
    "prompt",
    "inputs",
    "compute",
    "budget",
    "project",
    "fork",
    "plan_format",
    "retry_of",
    "limits",
    "input_files",
    "session",
    "turn",
    "history",
}


class JobTags(NamedTuple):
    """What a top-level job is found by, and who started it."""

    labels: Mapping[str, str] | None = None
    session: str | None = None
    started_by: str | None = None

    def columns(self) -> dict[str, object]:
        return self._asdict() | {"labels": Jsonb(self.labels) if self.labels else None}


NO_TAGS = JobTags()


class JobRecords:
    def __init__(self, database: Database, lineup: Callable[[], str] | None = None) -> None:
        """`lineup` returns the currently available models as JSON, to store with a new job."""
        self._database = database
        self._lineup = lineup

    async def open(
        self,
        job: JobRef,
        scenario: ScenarioStamp,
        state: JobState | None,
        plugin_folders: Sequence[str] = (),
        followed: str | None = None,
        outlines: str | None = None,
        tags: JobTags = NO_TAGS,
        holds: Sequence[str] = (),
    ) -> KnowledgeStatus:
        """Claim the job's id, and return which knowledge collections have data for the job.

        Temporal forgets finished jobs, so only Postgres can keep ids unique. `holds` are the
        stored things that the job was started with.
        """
        row = await self._database.row(
            """INSERT INTO jobs (job_id, root_id, root_run, path, parent_id, tenant, scenario_id,
                                 scenario, input, plugin_folders, outlines, lineup, labels, session,
                                 started_by, trial_id)
               VALUES (%(job_id)s, %(root_id)s, %(root_run)s, %(path)s, %(parent_id)s,
                       %(tenant)s, %(scenario_id)s, %(scenario)s, %(input)s, %(folders)s,
                       %(outlines)s, %(lineup)s, %(labels)s, %(session)s, %(started_by)s,
                       %(trial_id)s)
               ON CONFLICT (job_id) DO UPDATE
                   SET scenario = excluded.scenario, plugin_folders = excluded.plugin_folders,
                       input = coalesce(excluded.input, jobs.input), lineup = excluded.lineup,
                       outlines = coalesce(excluded.outlines, jobs.outlines),
                       labels = coalesce(excluded.labels, jobs.labels),
                       session = coalesce(excluded.session, jobs.session),
                       started_by = coalesce(excluded.started_by, jobs.started_by)
                   WHERE jobs.root_run = excluded.root_run
               RETURNING knowledge_stock(tenant, %(followed)s) AS stock,
                         add_holds(job_id, %(holds)s::text[])""",
            dict(job)
            | tags.columns()
            | {
                "scenario": scenario.model_dump_json(),
                "input": state and state.model_dump_json(include=_INPUT_FIELDS),
                "trial_id": job.trial and job.trial.job_id,
                "folders": list(plugin_folders),
                "followed": followed,
                "holds": list(holds),
                "outlines": outlines,
                "lineup": self._lineup() if self._lineup and state and not job.parent_id else None,
            },
        )
        if row is None:
            raise id_taken(job.job_id)
        return KnowledgeStatus(**row["stock"])

    async def add_events(self, run_id: str, batch: EventBatch) -> None:
        await self._database.rows("SELECT record_events(%s, %s)", [run_id, batch.model_dump_json()])

    async def end(
        self, run_id: str, batch: EventBatch, result: JobResult
    ) -> tuple[JobResult, bool]:
        """Return the result as it stands, and whether the job has a session."""
        params = [run_id, batch.model_dump_json(), result.model_dump_json()]
        (row,) = await self._database.rows(
            "SELECT end_job(%s, %s, %s), (SELECT session FROM jobs WHERE job_id = %s)",
            [*params, batch.job_id],
        )
        return JobResult.model_validate(row["end_job"]), row["session"] is not None

    async def owns_id(self, job: JobRef) -> bool:
        sql = "SELECT 1 FROM jobs WHERE job_id = %s AND root_run = %s"
        return bool(await self._database.rows(sql, [job.job_id, job.root_run]))

    async def count_worker(self, step: str, worker: UUID) -> int:
        """Record this worker, and return how many have run the activity since it was first lost."""
        rows = await self._database.rows(
            """WITH added AS (INSERT INTO repeated_steps VALUES (%(step)s, %(worker)s)
                              ON CONFLICT DO NOTHING)
               SELECT count(*) + 1 AS workers FROM repeated_steps
               WHERE step = %(step)s AND worker <> %(worker)s""",
            {"step": step, "worker": worker},
        )
        return int(rows[0]["workers"])

    async def unfinished(self, job_ids: list[str]) -> list[JobRef]:
        rows = await self._database.rows(
            """SELECT job_id, scenario_id, tenant, root_id, root_run, path, parent_id
               FROM jobs WHERE job_id = ANY(%s) AND ended_at IS NULL""",
            [job_ids],
        )
        return [JobRef(**row) for row in rows]

    async def plugin_folders(self, job_id: str) -> list[str]:
        sql = "SELECT plugin_folders FROM jobs WHERE job_id = %s"
        return await self._database.value(sql, [job_id]) or []


def id_taken(job_id: str) -> InputError:
    message = f"The id '{job_id}' belongs to another job. Choose a new one."
    return InputError(ErrorCode.JOB_ID_TAKEN, message)
