"""Freezes what this version stores and exports, for `test_releases.py`. `make freeze` runs it."""

import gzip
import json
import os
import re
import shutil
import sqlite3
import subprocess
import tarfile
import tempfile
from contextlib import closing
from functools import partial
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.releases.names import public_names
from tests.releases.team import (
    DESK_TOKEN,
    HOME_PARTS,
    TENANT,
    Team,
    answer,
    checksum,
    postgres_program,
)
from tests.support.attachments import add_files, picture
from tests.support.engine import KEY
from tests.support.provider import Answer, Provider
from tests.support.service import Reply, Service
from tests.support.stack import until

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
FOLDER = HERE / version("cerebrum-flows")
CONFIG_FILES = [f"config/{file.name}" for file in sorted((HERE / "config").iterdir())]
# No answer may depend on the day on which it is asked for, as that of `cap get` does.
QUESTIONS = [
    *[
        (command, job)
        for job in ("reviewed", "edited", "refused", "replied", "listed")
        for command in ("show", "events")
    ],
    ("show", "reviewing"),
    ("show", "editing"),
    ("show", "replying"),
    ("calls", "edited"),
    ("calls", "replied"),
    ("jobs", "--label", "team=north"),
    ("jobs", "--session", "ticket-7", "--search", "parcel"),
    ("notify", "list", "replied"),
    ("hook", "list"),
    ("experiments", "list"),
    ("experiments", "show", "measured"),
    ("experiments", "show", "measured", "--trials"),
    ("erasures",),
    ("approvals",),
    ("costs",),
    ("costs", "--by", "label:team"),
    ("tenant", "history"),
    ("token", "list"),
    ("knowledge", "rules"),
    ("knowledge", "facts"),
    ("learn", "--list"),
]


@pytest.fixture
def folder():
    """Paths are stored, so this one says nothing about the machine."""
    path = Path(tempfile.gettempdir(), "cerebrum-release")
    path.mkdir()
    yield path
    shutil.rmtree(path)


@pytest.mark.timeout(900)
async def test_freeze(make_home, folder, request):
    assert not FOLDER.exists(), "This version is frozen. Raise the version in pyproject.toml."
    with Provider() as provider, Service() as desk:
        in_folder = partial(make_home, folder / "home")
        team = Team(in_folder, folder, provider, desk, CEREBRUM_WITHOUT="api", LOGNAME="release")
        request.addfinalizer(team.home.down)  # Before the folder goes.
        shutil.copytree(HERE / "flows", team.scenarios, dirs_exist_ok=True)
        (team.scenarios / "plugins" / "helpers.py").unlink()
        shutil.copytree(HERE / "config", team.config, dirs_exist_ok=True)
        await team.up()
        await store_settings(team, folder)
        await run_jobs(team)
        await run_batch(team)
        await run_experiments(team, folder)
        conversation = await run_conversation(team)
        await store_knowledge(team, folder)
        made = await team.says("token", "create", "--tenant", TENANT, "--role", "lead")
        answers = [[asked, await team.says(*asked)] for asked in QUESTIONS]
        kept = {"token": made["token"], "answers": answers, **conversation}
        dump = [postgres_program("pg_dump"), "--no-owner", team.stack.database_url]
        sql = subprocess.check_output(dump)
        names = await public_names(team)
        team.home.down()
    passwords = [urlsplit(url).password for url in (team.stack.database_url, team.stack.redis_url)]

    for name in ("scenarios", "examples", "config"):
        shutil.copytree(ROOT / name, folder / "bundled" / name)
    kept["checksums"] = {
        str(file.relative_to(folder)): checksum(file)
        for part in ("flows", "bundled/scenarios", "bundled/examples")
        for file in sorted((folder / part).glob("*.yaml"))
    }
    blank_tracebacks(team.home.path / "temporal" / "temporal.db")
    FOLDER.mkdir()
    (FOLDER / "postgres.sql.gz").write_bytes(gzip.compress(sql, mtime=0))
    pack(FOLDER / "home.tar.gz", team.home.path, HOME_PARTS)
    pack(FOLDER / "files.tar.gz", folder, ("flows", *CONFIG_FILES, "bundled"))
    (FOLDER / "kept.json.gz").write_bytes(gzip.compress(json.dumps(kept).encode(), mtime=0))
    lines = ",\n".join(f"{json.dumps(owner)}: {json.dumps(names[owner])}" for owner in names)
    (FOLDER / "names.json").write_text(f"{{\n{lines}\n}}\n")
    for file in FOLDER.glob("*.gz"):
        content = gzip.decompress(file.read_bytes())
        for private in map(os.fsencode, (ROOT, KEY, DESK_TOKEN, *passwords)):
            assert private not in content and private.hex().encode() not in content, (file, private)


async def store_settings(team, folder):
    (folder / "override.yaml").write_text("levels: [{id: send, max_output_tokens: 77}]")
    await team.says("tenant", "set", TENANT, "review", folder / "override.yaml")
    file = team.scenarios / "sign_off.yaml"
    await team.says("schedule", "create", file, "Due?", "--id", "yearly", "--cron", "0 0 1 1 *")
    await team.says("schedule", "pause", "yearly")
    await team.says("cap", "set", TENANT, "--usd", 50, "--per", "month", "--max-calls", 8)
    await team.says("cap", "set", "capped", "--usd", 0.000001, "--per", "day")


async def run_jobs(team):
    async def waiting(scenario, job_id, prompt="Écrire « deux » choses"):
        job = await team.start_raw(scenario, {"prompt": prompt, "tenant": TENANT}, job_id=job_id)
        await job.gates()
        return job

    for scenario, job_id, decision in [
        ("review", "reviewed", {"decision": "approve", "by": "lead"}),
        ("review", "refused", {"decision": "reject", "comment": "No."}),
        ("edit", "edited", {"decision": "answer", "text": "Change it."}),
    ]:
        job = await waiting(scenario, job_id)
        assert (await job.decide(**decision))["accepted"]
        await job.ended()
        await team.says("record", job_id, "--name", job_id, "--scripted", "--skip-scan")
    await waiting("review", "reviewing", "Too long for Temporal's history. " * 1_500)
    await waiting("edit", "editing")


async def run_batch(team):
    """Leave a batch that lost one item, and erase another."""
    team.provider.on("Describe pears", Answer(status=400), answer)
    given = {"stock.csv": b"name;price\napples;1,50\npears;2,25\n", "shelf.png": picture()}
    fields = {"prompt": "List", "tenant": TENANT, "files": await add_files(team, given, TENANT)}
    for job_id in ("listed", "erased"):
        job = await team.start_raw("listing", fields | {"labels": {"team": "south"}}, job_id=job_id)
        assert (await job.ended()).output
    await team.says("erase", "erased", "--yes")


async def run_experiments(team, folder):
    """Leave one that is done, and one that has no money for its rows."""
    rows = [{"prompt": "One", "expected": "fine"}, {"prompt": "Two", "expected": "other"}]
    (data := folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for name, usd, status in [("measured", 1, "succeeded"), ("stopped", 1e-6, "budget_exceeded")]:
        options = "--data", data, "--max-cost", usd, "--id", name, "--detach"
        await team.says("experiment", "reply", *options)
        assert (await team.job(name).ended()).result["status"] == status


async def run_conversation(team):
    """Leave three turns: one done, one at a form whose notification is due, and one queued."""

    def start(job_id, prompt):
        fields = {"prompt": prompt, "tenant": TENANT, "inputs": {"ticket": 7}}
        fields |= {"session": "ticket-7", "labels": {"team": "north"}}
        return team.start_raw("ticket", fields, job_id=job_id)

    def notifications():
        return team.desk.received("POST /jobs")

    first = await start("replied", "Where is my parcel?")
    await first.gates()
    await first.handle.signal("event", {"name": "paid", "data": {"sum": 5}})
    assert (await first.decide("approve", values={"reply": "On its way."}))["accepted"]
    assert (await first.ended()).output == "On its way."
    await team.says("record", first.id, "--name", first.id, "--scripted", "--skip-scan")
    await until(lambda: not team.sql("SELECT FROM notifications WHERE status <> 'delivered'"))
    sent = [request.json for request in notifications()]

    team.desk.on("POST /jobs", Reply(503))
    second = await start("replying", "It has not come.")
    await second.gates()
    await second.handle.signal("event", {"name": "paid"})
    third = await start("queued", "Hello?")
    await until(lambda: third.data("turn_waiting") and len(notifications()) > len(sent))

    hook = "--scenario", team.scenarios / "reply.yaml", "--tenant", TENANT
    templates = "--key", "{{ body.ticket }}", "--prompt", "Ticket {{ body.ticket }}"
    secret = (await team.says("hook", "create", "desk", *hook, *templates))["secret"]
    delivered = await team.job((await team.deliver(secret, 1))["job_id"]).ended()
    return {
        "notifications": sent,
        "notify_secret": (await team.says("notify", "secret", "desk"))["secret"],
        "hook": {"secret": secret, "job_id": delivered.id},
    }


async def store_knowledge(team, folder):
    (folder / "hub").mkdir()
    (folder / "hub" / "leave.md").write_text("# Leave\n\nParental leave is twenty weeks long.\n")
    await team.says("knowledge", "ingest", folder / "hub")
    (folder / "own").mkdir()
    (folder / "own" / "leave.md").write_text("# Leave\n\nOur own parental leave is a year.\n")
    await team.says("knowledge", "ingest", folder / "own", "--tenant", "other")
    await team.says("knowledge", "add-rule", "Promise no dates.", "--tenant", TENANT)
    await team.says("knowledge", "add-fact", "Leave starts on a Monday.", "--tenant", TENANT)
    decision = await team.says("route", "reverse the charge")
    await team.says("reward", decision["decision_id"], "--capability", "refund")
    await until(lambda: team.sql("SELECT FROM routing_rewards") != [])
    await team.says("learn")
    decision = await team.says("route", "the paperwork, please", "--tenant", "other")
    await team.says("reward", decision["decision_id"], "--capability", "invoice")
    await until(lambda: len(team.sql("SELECT FROM routing_rewards")) == 2)
    await team.says("learn")


def blank_tracebacks(file):
    """A failed job's holds this machine's paths. Their lengths stay, as protobuf counts them."""

    def blanked(data):
        return re.sub(rb'(?<=File ")/[\w/.@+ -]+', lambda path: b"_" * len(path[0]), data)

    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.create_function("blanked", 1, blanked)
        database.execute("UPDATE history_node SET data = blanked(data)")
        database.execute("VACUUM")


def pack(file, folder, parts):
    def plain(entry):
        name = Path(entry.name).name
        if name in ("__pycache__", "redis.conf") or name.startswith("."):
            return None
        return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(file, "w:gz") as archive:
        for part in parts:
            archive.add(folder / part, part, filter=plain)
