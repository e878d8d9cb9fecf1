import io
import tarfile

import pytest

from cerebrum.errors import InputError
from cerebrum.stack import backup
from tests.support.provider import Provider
from tests.support.quick_stack import write_config
from tests.support.stack import eventually

FILES = ("postgres/data/PG_VERSION", "temporal/temporal.db", "endpoints.json")
FLOW = """
id: gated
version: 1.0.0
levels: [{id: draft}, {id: ask, kind: human_approval}]
"""


def home_at(path):
    return {"CEREBRUM_HOME": str(path)}


@pytest.fixture
def saved(tmp_path):
    """The backup of a stopped home, in which each file holds its own name."""
    for name in (*FILES, "handover.json"):
        (tmp_path / "old" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "old" / name).write_text(name)
    backup.back_up(home_at(tmp_path / "old"), tmp_path / "saved", 0, print)
    return tmp_path / "saved"


def test_a_backup_is_private_holds_no_keys_and_replaces_nothing(saved, tmp_path):
    new = tmp_path / "new"
    backup.restore(home_at(new), saved, print)

    assert tuple((new / name).read_text() for name in FILES) == FILES
    assert not (new / "handover.json").exists()
    assert not any(path.stat().st_mode & 0o077 for path in (saved, new / "endpoints.json"))
    with pytest.raises(InputError, match="never replaces"):
        backup.restore(home_at(new), saved, print)
    with pytest.raises(InputError, match="already exists"):
        backup.back_up(home_at(new), saved, 0, print)


def test_a_home_that_lacks_some_of_its_data_is_not_backed_up(saved, tmp_path):
    (tmp_path / "old" / "handover.json").write_text('{"DATABASE_URL": "postgresql://"}')

    for home, complaint in (("old", "uses DATABASE_URL"), ("unused", "No stack has run")):
        with pytest.raises(InputError, match=complaint):
            backup.back_up(home_at(tmp_path / home), tmp_path / "second", 0, print)


def with_entry(content, name):
    changed = io.BytesIO()
    with tarfile.open(fileobj=io.BytesIO(content)) as old, tarfile.open("", "w:gz", changed) as new:
        for entry in old:
            new.addfile(entry, old.extractfile(entry))
        new.addfile(tarfile.TarInfo(name), io.BytesIO())
    return changed.getvalue()


DAMAGE = {
    "empty": lambda _: b"",
    "text": lambda _: b"hello",
    "cut": lambda content: content[:-3],
    "checksum": lambda content: content[:-8] + bytes(4) + content[-4:],
    "stray": lambda content: with_entry(content, "redis/../../stray"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_backup_restores_nothing(saved, tmp_path, damage):
    saved.write_bytes(DAMAGE[damage](saved.read_bytes()))

    with pytest.raises(InputError, match="not a whole backup"):
        backup.restore(home_at(tmp_path / "new"), saved, print)
    assert sorted(path.name for path in (tmp_path / "new").iterdir()) == ["logs", "run"]


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_waiting_job_is_restored_into_another_home(make_home, tmp_path):
    (tmp_path / "gated.yaml").write_text(FLOW)
    with Provider() as provider:
        provider.on("ticket", "a draft")
        env = {
            "CEREBRUM_CONFIG_DIR": write_config(tmp_path / "config", provider.url),
            "CEREBRUM_WITHOUT": "api,knowledge,background,inference,learner",
            "ACME_KEY": "sk-acme-0123456789",
        }
        old, new = make_home(**env), make_home(**env)
        old.json("run", tmp_path / "gated.yaml", "ticket", "--id", "w", "--detach")
        eventually(lambda: old.json("show", "w")["gates"])

        as_from_cron = dict.fromkeys(env)
        assert old.json("backup", tmp_path / "saved", env=as_from_cron, timeout=300)["bytes"]
        assert "api" not in {*old.stack().processes, *old.stack().roles}
        assert old.stack().env["ACME_KEY"] == env["ACME_KEY"]
        old.down()
        assert new.json("restore", tmp_path / "saved") == {"home": str(new.path)}
        assert new.json("show", "w")["status"] == "waiting"
        assert new.cli("approve", "w").returncode == 0
        assert eventually(lambda: new.json("show", "w")["output"]) == "a draft"

        events = new.json("events", "w")
        assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
        assert len(provider.calls_with("ticket")) == 1
        new.down()
