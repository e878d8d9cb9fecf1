"""A command refuses a stack that another version of Cerebrum started."""

import json
import subprocess
from dataclasses import asdict

import pytest

from cerebrum.errors import InputError
from cerebrum.stack import backup, control
from cerebrum.stack.home import Home
from cerebrum.stack.state import StackProcess, StackState


@pytest.fixture
def process():
    with subprocess.Popen(["sleep", "60"]) as started:
        yield started
        started.kill()


@pytest.mark.parametrize(
    ("name", "recorded", "named"),
    [
        ("supervisor", {}, "0.1.0"),
        ("supervisor", {"version": "9.1"}, "9.1"),
        ("worker", {}, "0.1.0"),  # Its supervisor was killed.
    ],
)
def test_it_says_what_to_do_and_down_works(tmp_path, monkeypatch, process, name, recorded, named):
    monkeypatch.setattr(control, "version", lambda _: "9.0")
    home = Home.of(env := {"CEREBRUM_HOME": str(tmp_path)})
    home.create()
    processes = {name: asdict(StackProcess.of(process.pid))}
    state = {"home": str(home.path), "processes": processes, "failures": {}, "stopping": False}
    home.state_file.write_text(json.dumps(state | recorded))
    advice = f"running Cerebrum {named}, but this command is 9.0. Run `cerebrum down`"

    with pytest.raises(InputError, match=advice):
        control.ensure_up(env, starts_jobs=True, say=print)
    if name == "supervisor":
        with pytest.raises(InputError, match=advice):
            control.running(env)

    assert StackState.load(home).alive() and not home.env_file.exists()
    assert control.down(env, 5, print)
    assert process.poll() is not None and control.running(env) is None


@pytest.mark.parametrize(("recorded", "restarts"), [("9.0", 1), ("8.0", 0)])
def test_a_backup_does_not_upgrade_the_stack(tmp_path, monkeypatch, process, recorded, restarts):
    starts = []
    monkeypatch.setattr(backup, "version", lambda _: "9.0")
    monkeypatch.setattr(control, "ensure_up", lambda *args, **_: starts.append(args))
    home = Home.of(env := {"CEREBRUM_HOME": str(tmp_path / "home")})
    home.create()
    for name in ("postgres/data/PG_VERSION", "temporal/temporal.db", "endpoints.json"):
        (home.path / name).parent.mkdir(parents=True, exist_ok=True)
        (home.path / name).touch()
    processes = {"supervisor": StackProcess.of(process.pid)}
    StackState(str(home.path), processes, version=recorded).save(home)

    backup.back_up(env, tmp_path / "saved", 5, print)

    assert (tmp_path / "saved").exists() and process.poll() is not None
    assert len(starts) == restarts
