import json

import pytest

from cerebrum.store.database import Database
from cerebrum.workspace.workspaces import Workspaces


@pytest.fixture
async def database(shared_engine):
    async with Database(shared_engine.stack.database_url, retry_forever=False, size=4) as database:
        yield database


@pytest.fixture
def workspaces(database, tmp_path):
    return Workspaces(database, tmp_path / "disk")


@pytest.fixture
def elsewhere(database, tmp_path):
    """Another worker, with an empty disk."""
    return Workspaces(database, tmp_path / "other disk")


@pytest.fixture
async def record(database):
    """Write a job's row as the engine would."""
    written = []

    async def record(job, workspace, status="succeeded", days_ago=0, output=None):
        result = {"job_id": job.job_id, "status": status, "scenario": {"id": "s"}, "output": output}
        result["workspace"] = workspace and workspace.model_dump()
        running = status == "waiting"
        written.append(job.job_id)
        await database.rows(
            """INSERT INTO jobs (job_id, root_id, root_run, path, tenant, scenario_id, scenario,
                                 status, result, ended_at)
               VALUES (%s, %s, %s, '', %s, 's', '{"id": "s"}', %s, %s,
                       now() - make_interval(days => %s))""",
            [
                *(job.job_id, job.root_id, job.root_run, job.tenant, status),
                *((None, None) if running else (json.dumps(result), days_ago)),
            ],
        )

    yield record
    await database.rows("DELETE FROM jobs WHERE job_id = ANY(%s)", [written])
