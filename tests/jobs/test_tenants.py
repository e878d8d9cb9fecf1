"""Overrides and schedules, from the commands to the jobs that they shape."""

import asyncio
import json
from datetime import datetime, timedelta

import pytest

from cerebrum.errors import InputError
from cerebrum.jobs import tenants
from cerebrum.jobs.loader import load_bundle
from cerebrum.jobs.schedules import ScheduleClient, ScheduleTiming, check_schedule
from cerebrum.llm.config import load_config
from cerebrum.payloads.job import JobInput
from cerebrum.spec.yaml.reader import read_yaml
from cerebrum.store.database import Database
from cerebrum.store.overrides import OverrideStore
from tests.support.engine import model, unique
from tests.support.stack import until

MODELS = [model("acme:small"), model("acme:other", strength=10), model("acme:banned")]
OTHER = "levels: [{id: a, model_constraint: {allow: ['acme:other']}}]\n"


async def store(engine, tenant, scenario, *sources):
    async with Database(engine.stack.database_url, retry_forever=False, size=4) as database:
        overrides = OverrideStore(database)
        await asyncio.gather(*(overrides.change(tenant, scenario, s, "ana") for s in sources))
        return await overrides.history(tenant, scenario)


async def test_an_override_shapes_only_its_tenants_jobs_and_is_audited(engine, tmp_path):
    engine.configure(MODELS[:2])
    scenario, file = engine.write("levels: [{id: a}]"), tmp_path / "o.yaml"
    file.write_text(OTHER, encoding="utf-16", newline="\r\n")

    stored = engine.home.json("tenant", "set", "acme", scenario, file, "--by", "ana")
    shown = engine.home.json("tenant", "get", "acme", scenario)
    command = ("run", scenario, marker := engine.by_model(), "--tenant", "acme")
    told, theirs = engine.home.json(*command, "--dry-run"), engine.home.json(*command)
    others = await (await engine.start_raw(scenario, {"prompt": marker, "tenant": "zeta"})).ended()
    assert engine.home.cli("tenant", "unset", "acme", scenario, "--by", "bo").returncode == 0

    assert engine.models_called(marker) == ["other", "small"]
    assert told["levels"][0]["candidates"] == ["acme:other"]
    assert told["scenario"] == theirs["scenario"]
    assert theirs["scenario"]["effective_checksum"] == stored["effective_checksum"]
    assert stored["effective_checksum"] != stored["checksum"]
    assert others.result["scenario"]["effective_checksum"] == stored["checksum"]
    assert shown["effective"]["levels"] == shown["override"]["levels"]
    trail = engine.home.json("tenant", "history", "acme", scenario)
    assert [(c["changed_by"], c["before"], c["after"]) for c in trail] == [
        ("ana", None, OTHER),
        ("bo", OTHER, None),
    ]


async def test_simultaneous_changes_leave_an_unbroken_trail(engine):
    trail = await store(engine, "acme", unique(), *(f"# {n}\n{{}}" for n in range(8)))

    assert len(trail) == 8
    assert [change.before for change in trail] == [None, *(c.after for c in trail[:-1])]


async def test_a_sub_job_gets_its_override_and_a_raised_budget_needs_a_yes(engine):
    engine.configure(MODELS[:2])
    inner = engine.write("levels: [{id: a}]")
    outer = engine.write(f"levels: [{{id: s, kind: scenario, scenario: {inner}}}]")
    await store(engine, "acme", inner, OTHER)
    await store(engine, "acme", outer, "budget: {max_cost_usd: 50}")

    job = await engine.start_raw(outer, {"prompt": engine.by_model(), "tenant": "acme"})
    await job.gates()
    await store(engine, "acme", inner, None)  # The job keeps what it started with.
    await job.decide("approve")

    assert (await job.ended()).output == "other"


async def test_an_override_that_no_longer_fits_fails_the_job(engine):
    scenario, marker = engine.write("levels: [{id: renamed}]"), engine.script()
    await store(engine, "acme", scenario, OTHER)

    job = await (await engine.start_raw(scenario, {"prompt": marker, "tenant": "acme"})).ended()

    assert job.code == "invalid_override" and not engine.calls(marker)
    assert all(words in job.message for words in ("'acme'", scenario, "levels.a ", "renamed"))


def test_every_refusal_comes_at_once_with_its_line(engine):
    engine.configure(MODELS, {"deny": ["acme:banned"]})
    bundle = load_bundle(engine.write("levels: [{id: a}, {id: b}, {id: c}]"), engine.scenarios)
    text = b"""levels:
      - id: a
        network: true
        model_constraint: {allow: ["acme:ban*"]}
      - {id: b, model_constraint: {fallback: ["acme:smal"]}}
      - {id: c, model_constraint: {min_strength: 99}}
    """

    with pytest.raises(InputError) as refused:
        tenants.validate_override(bundle, read_yaml(text, "o.yaml"), load_config(engine.config))

    starts = (
        "o.yaml:3: levels.a.network cannot be overridden",
        "o.yaml:4: levels.a.model_constraint.allow names only denied models",
        "o.yaml:5: levels.b.model_constraint.fallback has 'acme:smal', which is not",
        "o.yaml:6: levels.c.model_constraint cannot be met",
    )
    lines = refused.value.message.splitlines()
    assert all(line.startswith(start) for line, start in zip(lines, starts, strict=True)), lines


async def test_a_scheduled_file_runs_on_while_earlier_runs_wait_at_a_gate(engine, tmp_path):
    engine.configure(MODELS[:2])
    name, marker, file = unique("s"), engine.by_model(), tmp_path / "flow.yaml"
    file.write_text(
        f"id: {name}\nversion: 1.0.0\nlevels:\n"
        "- {id: a, model_constraint: {allow: ['gone:*']}}\n- {id: g, kind: human_approval}"
    )
    await store(engine, "acme", name, OTHER)
    schedules = ScheduleClient(engine.temporal)

    args = (file, marker, "--cron", "@every 1s", "--id", name, "--tenant", "acme")
    created = engine.home.cli("schedule", "create", *args)
    assert created.returncode == 0, created.stderr
    waiting = "SELECT job_id FROM jobs WHERE scenario_id = %s AND status = 'waiting'"
    try:
        await until(lambda: len(engine.sql(waiting, name)) >= 2)
    finally:
        paused = await schedules.set_paused(name, True)
    by_hand = engine.home.json("schedule", "trigger", name)["job_id"]

    assert paused.paused and not paused.next_runs
    for job_id in (*(await schedules.get(name)).recent_jobs, by_hand):
        await (job := engine.job(job_id)).gates()
        await job.decide("approve")
        assert (await job.ended()).output == "other"
    await schedules.delete(name)


async def test_a_schedule_keeps_its_time_zone_until_it_is_deleted(engine):
    name, schedules = unique(), ScheduleClient(engine.temporal)
    args = ("quick_qa", "hi", "--cron", "30 9 29 2 *", "--time-zone", "Asia/Kolkata", "--id", name)

    created = engine.home.json("schedule", "create", *args)
    listed = engine.home.cli("schedule", "list", "--json")
    await schedules.set_paused(name, True)
    resumed = await schedules.set_paused(name, False)
    await schedules.delete(name)

    assert created["next_runs"][0].endswith("-02-29T09:30:00+05:30")
    assert created in json.loads(listed.stdout)
    assert resumed.next_runs[0] == datetime.fromisoformat(created["next_runs"][0])
    assert name not in [each.schedule_id for each in await schedules.all()]
    with pytest.raises(InputError, match="no schedule"):
        await schedules.trigger(name)


@pytest.mark.parametrize(
    ("cron", "zone", "words"),
    [
        ("61 * * * *", "UTC", "cannot be used"),
        ("0 0 9 * * *", "UTC", "6 fields"),
        ("0 0 0 1 1 * 2001", "UTC", "no time to come"),
        ("CRON_TZ=UTC 0 9 * * *", "UTC", "--time-zone"),
        ("0 9 * * *", "Europe/Pariss", "Europe/Paris'"),
    ],
)
async def test_a_bad_timing_is_refused_and_leaves_no_schedule(engine, cron, zone, words):
    name, schedules = unique(), ScheduleClient(engine.temporal)
    timing = ScheduleTiming(cron=cron, time_zone=zone, catch_up=timedelta(minutes=1))

    with pytest.raises(InputError, match=words):
        check_schedule(name, timing)
        await schedules.create(name, "quick_qa", JobInput(prompt="hi"), "hi", timing)
    with pytest.raises(InputError, match="no schedule"):
        await schedules.get(name)
