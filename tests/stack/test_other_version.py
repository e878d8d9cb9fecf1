"""A command refuses a stack that another version of Cerebrum started."""

import json
import subprocess
from dataclasses import asdict

import pytest

from cerebrum.errors import InputError
from cerebrum.stack import control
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
