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
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.releases.names import public_names
from tests.releases.team import HOME_PARTS, TENANT, Team, checksum, postgres_program
from tests.support.provider import Provider
from tests.support.stack import until

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
FOLDER = HERE / version("cerebrum-flows")
CAPABILITIES = {
    "refund": ["give them their money back", "refund this order", "return the payment"],
    "invoice": ["send the bill again", "where is my invoice", "a copy of the receipt"],
}
QUESTIONS = [
    *[
        (command, job)
        for job in ("reviewed", "edited", "refused")
        for command in ("show", "events")
    ],
    ("show", "reviewing"),
    ("show", "editing"),
    ("approvals",),
    ("costs",),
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


@pytest.mark.timeout(600)
async def test_freeze(make_home, folder):
    assert not FOLDER.exists(), "This version is frozen. Raise the version in pyproject.toml."
    with Provider() as provider:
        team = Team(make_home, folder, provider, CEREBRUM_WITHOUT="api", LOGNAME="release")
        shutil.copytree(HERE / "flows", team.scenarios, dirs_exist_ok=True)
        (team.scenarios / "plugins" / "helpers.py").unlink()
        write_registry(team.config / "capabilities.yaml")
        await team.up()
        await store_settings(team, folder)
        await run_jobs(team)
        await store_knowledge(team, folder)
        made = await team.says("token", "create", "--tenant", TENANT, "--role", "lead")
        answers = [[asked, await team.says(*asked)] for asked in QUESTIONS]
        kept = {"token": made["token"], "answers": answers}
        dump = [postgres_program("pg_dump"), "--no-owner", team.stack.database_url]
        sql = subprocess.check_output(dump)
        names = await public_names(team)
        team.home.down()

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
    pack(FOLDER / "files.tar.gz", folder, ("flows", "config/capabilities.yaml", "bundled"))
    (FOLDER / "kept.json.gz").write_bytes(gzip.compress(json.dumps(kept).encode(), mtime=0))
    lines = ",\n".join(f"{json.dumps(owner)}: {json.dumps(names[owner])}" for owner in names)
    (FOLDER / "names.json").write_text(f"{{\n{lines}\n}}\n")


def write_registry(file):
    target = {"kind": "scenario", "scenario": "quick_qa"}
    entries = [
        {"id": name, "description": name, "anchors": anchors, "target": target}
        for name, anchors in CAPABILITIES.items()
    ]
    file.write_text(json.dumps({"capabilities": entries}))


async def store_settings(team, folder):
    (folder / "override.yaml").write_text("levels: [{id: send, max_output_tokens: 77}]")
    await team.says("tenant", "set", TENANT, "review", folder / "override.yaml")
    file = team.scenarios / "sign_off.yaml"
    await team.says("schedule", "create", file, "Due?", "--id", "yearly", "--cron", "0 0 1 1 *")
    await team.says("schedule", "pause", "yearly")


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


async def store_knowledge(team, folder):
    (folder / "hub").mkdir()
    (folder / "hub" / "leave.md").write_text("# Leave\n\nParental leave is twenty weeks long.\n")
    await team.says("knowledge", "ingest", folder / "hub")
    await team.says("knowledge", "add-rule", "Promise no dates.", "--tenant", TENANT)
    await team.says("knowledge", "add-fact", "Leave starts on a Monday.", "--tenant", TENANT)
    decision = await team.says("route", "reverse the charge")
    await team.says("reward", decision["decision_id"], "--capability", "refund")
    await until(lambda: team.sql("SELECT FROM routing_rewards") != [])
    await team.says("learn")


def blank_tracebacks(file):
    """A failed job's holds this machine's paths. Their lengths stay, as protobuf counts them."""

    def blanked(data):
        return re.sub(rb'(?<=File ")/[\w/.@+ -]+', lambda path: b"_" * len(path[0]), data)

    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.create_function("blanked", 1, blanked)
        database.execute("UPDATE history_node SET data = blanked(data)")
        database.execute("VACUUM")
    assert os.fsencode(ROOT) not in file.read_bytes()


def pack(file, folder, parts):
    def plain(entry):
        name = Path(entry.name).name
        if name in ("__pycache__", "redis.conf") or name.startswith("."):
            return None
        return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(file, "w:gz") as archive:
        for part in parts:
            archive.add(folder / part, part, filter=plain)
