"""What a released version stored opens whole, and what it exported is still there."""

import gzip
import json
import subprocess
import tarfile
from pathlib import Path

import pytest
from standardwebhooks import Webhook

from cerebrum import AsyncCerebrumClient
from cerebrum.api.pages.filters import job_url
from cerebrum.brain.registry.loader import load_registry
from cerebrum.evals import fixture
from cerebrum.integrations.slack.config import load_slack_config
from cerebrum.jobs.calls import calls_of
from cerebrum.llm.config import load_config
from cerebrum.tools.config import load_connections, load_forges, load_servers
from tests.releases.names import breaks, public_names
from tests.releases.team import TENANT, Team, checksum, postgres_program
from tests.support.api import served
from tests.support.engine import unique
from tests.support.provider import Provider
from tests.support.quick_stack import sql
from tests.support.service import Service
from tests.support.stack import until

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/names.json"))


class Release:
    def __init__(self, folder):
        self.folder = folder
        self.kept = json.loads(self.read("kept.json.gz"))

    def read(self, name):
        return gzip.decompress((self.folder / name).read_bytes())

    def unpack(self, name, into):
        with tarfile.open(self.folder / name) as archive:
            archive.extractall(into, filter="data")


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return Release(request.param)


@pytest.fixture(scope="module")
async def team(release, shared_engine, make_home, tmp_path_factory):
    """Today's code, started on the release's data."""
    name, folder = unique("thawed"), tmp_path_factory.mktemp("thawed")
    sql(shared_engine.stack, f"CREATE DATABASE {name}")
    url = f"{shared_engine.stack.database_url.rpartition('/')[0]}/{name}"
    restore = [postgres_program("psql"), "--quiet", "--set=ON_ERROR_STOP=1", url]
    # Or the finished job's workspace would expire a month after the release.
    just_used = b"UPDATE public.workspace_histories SET used_at = now();"
    subprocess.run(restore, input=release.read("postgres.sql.gz") + just_used, check=True)
    with Provider() as provider, Service() as desk:
        without = "api,background,learner"
        team = Team(make_home, folder, provider, desk, DATABASE_URL=url, CEREBRUM_WITHOUT=without)
        release.unpack("files.tar.gz", folder)
        release.unpack("home.tar.gz", team.home.path)
        yield await team.up()
        team.home.down(wait_s=0)


@pytest.fixture
def since_0_2(release):
    if release.folder.name == "0.1.0":
        pytest.skip("Version 0.1.0 stored no such thing.")


def lost(then, now, path=""):
    """A later version may say more, but nothing else."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            yield from lost(value, now.get(key, "nothing"), f"{path}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from lost(*pair, f"{path}[{index}]")
    elif now != (pytest.approx(then, abs=1e-7, rel=1e-4) if isinstance(then, float) else then):
        yield f"{path} was {then!r}, and is {now!r}"


def shape(value):
    """The keys alone."""
    return {key: shape(each) for key, each in value.items()} if isinstance(value, dict) else None


def test_the_checks_here_can_fail():
    released = {"run": {"--id": False, "--tenant": False}}
    current = {"run": {"--id": True, "--new": False}, "new": {"x": True}}

    assert RELEASES
    assert list(breaks(released, current)) == [
        "run: --tenant is gone",
        "run: --id is newly required",
    ]
    assert list(lost({"a": [1, 2], "b": None}, {"a": [1, 3], "c": 0})) == [
        ".a[1] was 2, and is 3",
        ".b was None, and is 'nothing'",
    ]


@pytest.fixture(scope="module")
async def current_names(shared_engine):
    return await public_names(shared_engine)


def test_every_public_name_is_still_there(release, current_names):
    released = json.loads((release.folder / "names.json").read_text())
    # Kinds of name that `make freeze` did not yet record when that version was released.
    for more in release.folder.parent.glob(f"{release.folder.name}-more-names.json"):
        released |= json.loads(more.read_text())

    assert list(breaks(released, current_names)) == []


def test_scenarios_keep_their_checksums_and_other_files_load(release, tmp_path):
    release.unpack("files.tar.gz", tmp_path)
    checksums, config = release.kept["checksums"], tmp_path / "bundled" / "config"
    fixtures = list(tmp_path.glob("**/golden/*.json"))

    assert {name: checksum(tmp_path / name) for name in checksums} == checksums
    assert fixtures and all(fixture.load(file).expected.path for file in fixtures)
    assert load_config(config)
    for load in (load_registry, load_servers, load_slack_config):
        assert load({"CEREBRUM_CONFIG_DIR": str(config)}) is not None


async def test_the_commands_say_what_they_said(release, team):
    for asked, then in release.kept["answers"]:
        assert list(lost(then, await team.says(*asked))) == [], asked


async def test_every_jobs_page_shows_each_level_and_item_that_began(team):
    started = (
        "SELECT job_id, level_id, data->>'item' AS item FROM events WHERE type = 'level_started'"
    )
    async with served(team) as api:
        user = await api.user(tenant=TENANT)
        rows = await api.backend.database.rows(started)
        jobs = await api.backend.queries.jobs(tenant=TENANT)
        pages = {j.job_id: (await user.request("GET", job_url(j.job_id))).text for j in jobs}

    own = [row for row in rows if row["job_id"] in pages]
    assert any(row["item"] for row in own)
    for row in own:
        anchor = ".".join(filter(None, (row["level_id"], row["item"])))
        assert f'id="level-{anchor}"' in pages[row["job_id"]], row


async def test_waiting_jobs_carry_on_and_buy_nothing_again(release, team):
    reviewing, editing = team.job("reviewing"), team.job("editing")
    async with served(team) as api, AsyncCerebrumClient(api.url, release.kept["token"]) as client:
        assert (await client.decide(reviewing.id, "approve")).accepted
    await editing.signal("answer", text="Change it.")

    assert (await reviewing.ended()).output == {"points": ["fine", "fine"], "sent": "fine"}
    assert (await editing.ended()).output == "done"
    assert await editing.files() == {"notes.txt": "two\n"}
    assert sorted(call.turn for call in team.calls("")) == [1, 3, 4]
    assert reviewing.events()[-1]["type"] == "final"
    async with served(team) as api:
        calls = await calls_of(api.backend.database, editing.id)
    assert [call.turn for call in calls] == [1, 2, 3, 4]
    sent = team.calls("")
    last = next(call for call in sent if call.turn == 4).body["messages"]
    assert [m.content for m in calls[-1].messages] == [m["content"] or "" for m in last]


async def test_a_finished_job_forks_with_its_tenants_override(team):
    await team.says("fork", "reviewed", "--from", "send", "--id", "forked")

    assert team.calls("Send")[-1].max_output_tokens == 77
    assert (await team.says("show", "forked"))["output"]["points"] == ["fine", "fine"]
    edited = team.job("edited")
    edited.result = await team.says("show", edited.id)  # Temporal forgets it in the end.
    assert await edited.files() == {"notes.txt": "two\n"}


async def test_stored_vectors_are_searched(team):
    found = await team.says("knowledge", "search", "how long is parental leave", "--tenant", TENANT)

    assert "twenty weeks" in found["hits"][0]["text"]
    assert (len(found["hits"]), found["retrieval_degraded"]) == (3, False)


async def test_the_schedule_runs_and_the_checkpoint_routes(team):
    started = await team.says("schedule", "trigger", "yearly")
    decision = await team.says("route", "reverse the charge", "--tenant", TENANT)

    assert await until(team.job(started["job_id"]).approvals)
    assert (decision["capability"], decision["checkpoint"]) == ("refund", 1)


async def test_the_teams_fixtures_replay(team):
    replayed = (await team.says("eval", f"{team.scenarios}/"))["fixtures"]

    assert len(replayed) == len([*team.scenarios.glob("*/golden/*.json")]) >= 3


async def test_a_rejected_job_is_retried_without_a_call(team):
    before = len(team.calls(""))

    await team.says("retry", "refused", "--id", "retried", "--detach")

    assert await team.job("retried").gates() == ["sign_off/ask"]
    assert len(team.calls("")) == before


@pytest.mark.usefixtures("since_0_2")
async def test_a_batch_is_retried_with_its_files_and_buys_only_the_lost_item(team):
    retried = await team.says("retry", "listed")

    assert retried["output"] == ["fine", "fine"]
    ((prompt, pictures),) = [(call.prompt, len(call.media)) for call in team.calls("Describe")]
    assert ("Describe pears at 2.25" in prompt, pictures) == (True, 1)


@pytest.mark.usefixtures("since_0_2")
async def test_a_conversation_goes_on_and_its_notifications_are_sent(release, team):
    replying, queued = team.job("replying"), team.job("queued")

    assert (await replying.decide("approve", values={"reply": "Sent again."}))["accepted"]
    assert (await replying.ended()).output == "Sent again."  # Its event had come early.
    await queued.gates()

    assert [r.json for r in team.desk.received("POST /tickets/7")] == [{"text": "Sent again."}]
    (call,) = team.calls("Where is my parcel?")
    said = [m["content"] for m in call.body["messages"] if m["role"] == "assistant"]
    assert said == ["On its way.", "Sent again."]

    def received():
        webhook = Webhook(release.kept["notify_secret"])
        bodies = [webhook.verify(r.body, r.headers) for r in team.desk.received("POST /jobs")]
        return [body for body in bodies if body["job_id"] == replying.id]

    await until(lambda: "job.ended" in [body["type"] for body in received()])
    for then, now in zip(release.kept["notifications"], received(), strict=True):
        assert list(lost(shape(then), shape(now))) == []


@pytest.mark.usefixtures("since_0_2")
async def test_the_hook_knows_its_secret_and_its_deliveries(release, team):
    hook = release.kept["hook"]

    repeat, new = [await team.deliver(hook["secret"], ticket) for ticket in (1, 2)]

    assert (repeat["repeated"], repeat["job_id"]) == (True, hook["job_id"])
    assert (await team.job(new["job_id"]).ended()).output and team.calls("Ticket 2")


@pytest.mark.usefixtures("since_0_2")
async def test_a_stopped_experiment_resumes(team):
    report = await team.says("experiments", "resume", "stopped", "--max-cost", 1)

    assert [(each["rows"], each["score"]) for each in report["variants"]] == [(2, 0.5)]


@pytest.mark.usefixtures("since_0_2")
async def test_each_tenant_keeps_its_cap_its_documents_and_its_routing(team):
    capped = await (await team.start_raw("reply", {"prompt": "Hi", "tenant": "capped"})).ended()
    found = await team.says("knowledge", "search", "our own leave", "--tenant", "other")
    decision = await team.says("route", "the paperwork, please", "--tenant", "other")

    assert capped.code == "cap_exceeded"
    assert "a year" in found["hits"][0]["text"]
    assert decision["capability"] == "invoice"


@pytest.mark.usefixtures("since_0_2")
async def test_the_teams_configuration_loads(team):
    env = {"CEREBRUM_CONFIG_DIR": str(team.config)}

    assert [*load_servers(env), *load_connections(env), *load_forges(env)] == [
        "wiki",
        "desk",
        "git",
    ]
    assert "desk_getTicket" in json.dumps(await team.says("capabilities"))


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("part", ["scenarios", "examples"])
async def test_copies_of_the_bundled_fixtures_replay(team, part):
    assert (await team.says("eval", f"{team.scenarios.parent}/bundled/{part}/"))["fixtures"]
