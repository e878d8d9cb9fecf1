"""Which slow packages the everyday commands import. Importing is most of a command's time."""

import pytest

from cerebrum.plugins.loader import RESERVED_NAMES, load_built_ins
from tests.support.stack import Home

SLOW = {
    *("anthropic", "openai", "qdrant_client", "fastapi", "httpx2", "numpy", "redis", "rich"),
    *("pydantic", "psycopg", "yaml", "jinja2", "jsonschema", "regex", "pygments"),
    *("temporalio", "temporalio.client", "grpc.aio"),
    "cerebrum.verifiers",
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


def test_listing_jobs_as_a_table(engine):
    engine.home.start()

    assert slow_imports(engine.home, "jobs") == {"psycopg"}


@pytest.mark.parametrize("command", ["jobs", "approvals", "costs"])
def test_commands_that_read_jobs(engine, command):
    engine.home.start()  # Forwards what an earlier test may have changed.

    # As JSON, because other tests leave gates open, and showing a gate's form takes more.
    assert slow_imports(engine.home, command, "--json") == TO_READ_JOBS


async def test_commands_that_start_decide_and_show_a_job(engine, scenario):
    job = await engine.start("levels: [{id: gate, kind: human_approval}]")
    await job.gates()

    decided = slow_imports(engine.home, "approve", job.id)
    await job.ended()

    assert decided == {*TO_READ_JOBS, "temporalio", "temporalio.client", "grpc.aio"}
    assert slow_imports(engine.home, "show", job.id) == TO_READ_JOBS
    assert slow_imports(engine.home, "status") == set()
    # The engine's plugins have a verifier, which must not load the built-in ones.
    started = slow_imports(engine.home, "run", scenario, "hello", "--detach")
    # The events' models describe a job that is still running.
    assert started - {"cerebrum.payloads.events"} == {
        *TO_READ_JOBS,
        *TO_CHECK_A_SCENARIO,
        "temporalio",
    }


async def test_a_job_that_stores_nothing_starts_before_the_driver_is_imported(engine):
    name = engine.write("levels: [{id: one}]")

    def starts_first(*args):
        done = engine.home.cli("run", name, *args, env={"PYTHONPROFILEIMPORTTIME": "1"})
        assert done.returncode == 0, done.stderr[-1000:]
        assert "one: PASS" in done.stderr
        return done.stderr.index(f"Job {name}-") < done.stderr.index(" psycopg\n")

    assert starts_first("hello")
    assert not starts_first("hello", "--id", f"{name}-chosen")
    assert not starts_first("x" * 40_000)


def test_each_reserved_name_is_that_of_a_built_in():
    for kind, names in RESERVED_NAMES.items():
        assert names <= set(load_built_ins().of_kind(kind))
