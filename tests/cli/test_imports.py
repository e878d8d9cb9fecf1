"""Which slow packages the everyday commands import. Importing is most of a command's time."""

import pytest

from tests.support.stack import Home

SLOW = {
    *("anthropic", "openai", "qdrant_client", "fastapi", "httpx2", "numpy", "redis", "rich"),
    *("pydantic", "psycopg", "yaml", "jinja2", "jsonschema", "regex", "pygments"),
    *("temporalio", "temporalio.client", "grpc.aio"),
    *("cerebrum.spec.scenario", "cerebrum.payloads.events", "cerebrum.payloads.activities.core"),
}
TO_READ_JOBS = {"pydantic", "psycopg"}
TO_CHECK_A_SCENARIO = {"pydantic", "yaml", "jinja2", "cerebrum.spec.scenario"}
SCENARIO = "id: plain\nversion: 1.0.0\nlevels: [{id: one}, {id: two, prompt: '{{ output }}'}]"


def slow_imports(home, *args, status=0, **env):
    done = home.cli(*args, env={"PYTHONPROFILEIMPORTTIME": "1", **env})
    assert done.returncode == status, done.stderr[-1000:]
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    return imported & SLOW


@pytest.fixture
def scenario(tmp_path):
    (file := tmp_path / "plain.yaml").write_text(SCENARIO)
    return file


def test_commands_that_need_no_stack(tmp_path, scenario):
    home = Home(tmp_path / "home")

    assert slow_imports(home, "--help") == set()
    assert slow_imports(home, "validate", scenario) == TO_CHECK_A_SCENARIO


@pytest.mark.parametrize("command", ["jobs", "approvals", "costs"])
def test_commands_that_read_jobs(engine, command):
    engine.home.start()  # Forwards what an earlier test may have changed.

    # As JSON, because other tests leave gates open, and showing a gate's form takes more.
    assert slow_imports(engine.home, command, "--json") == TO_READ_JOBS


async def test_commands_that_start_decide_and_show_a_job(engine, scenario, tmp_path):
    job = await engine.start("levels: [{id: gate, kind: human_approval}]")
    await job.gates()

    decided = slow_imports(engine.home, "approve", job.id)
    await job.ended()

    assert decided == {*TO_READ_JOBS, "temporalio", "temporalio.client", "grpc.aio"}
    assert slow_imports(engine.home, "show", job.id) == TO_READ_JOBS
    assert slow_imports(engine.home, "status") == set()
    try:
        # Not the engine's folder: a plugin's verifier is checked against the built-in ones.
        started = slow_imports(
            engine.home, "run", scenario, "hello", "--detach", CEREBRUM_SCENARIOS_DIR=tmp_path
        )
    finally:
        engine.home.start()
    # The events' models describe a job that is still running.
    assert started - {"cerebrum.payloads.events"} == {
        *TO_READ_JOBS,
        *TO_CHECK_A_SCENARIO,
        "temporalio",
    }
