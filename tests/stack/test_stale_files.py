"""Files left in a home by a power cut do not block the next start."""

import json
import os
import signal
import subprocess

import pytest
import redis

from cerebrum.stack.state import _being_killed
from cerebrum.util.locks import is_locked
from tests.support.quick_stack import all_gone, sql
from tests.support.stack import eventually


def test_a_server_that_is_slow_to_die_keeps_its_address(home, monkeypatch):
    before, lock = home.stack(), home.path / "run/supervisor.lock"
    redis_pid = before.processes["redis"]
    os.kill(before.processes["supervisor"], signal.SIGKILL)
    eventually(lambda: all_gone([before.processes["supervisor"]]))
    # The real check stays, since the supervisor's other threads may still be exiting.
    monkeypatch.setattr(
        "cerebrum.stack.state._being_killed",
        lambda pid: _being_killed(pid) or (pid == redis_pid and not is_locked(lock)),
    )

    assert home.start().env == before.env
    assert home.stack().processes["supervisor"] != before.processes["supervisor"]


@pytest.mark.slow
def test_the_stack_starts_over_stale_files_whose_pids_were_reused(home):
    before = home.stack()
    sql(before, "create table outlasts as select 7 as n")
    redis.Redis.from_url(before.redis_url).set("outlasts", 7)
    home.cli("temporal", "workflow", "start", "-t", "unserved", "--type", "any", "-w", "outlasts")
    for name in sorted(before.processes, key=lambda name: name != "supervisor"):
        os.kill(before.processes[name], signal.SIGKILL)
    eventually(lambda: all_gone(before.processes.values()))

    # Every signal that the stack sends would end `cat`.
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as unrelated:
        state_file, pid_file = (
            home.path / n for n in ("run/state.json", "postgres/data/postmaster.pid")
        )
        state = json.loads(state_file.read_text())
        for process in state["processes"].values():
            process["pid"] = unrelated.pid
        state_file.write_text(json.dumps(state))
        pid_file.write_text("\n".join([str(unrelated.pid), *pid_file.read_text().split("\n")[1:]]))
        for lock in ("command.lock", "supervisor.lock"):
            (home.path / "run" / lock).write_text(str(unrelated.pid))

        after = home.start()

        assert unrelated.poll() is None and unrelated.pid not in after.processes.values()
    assert after.env == before.env
    assert sql(after, "select n from outlasts") == 7
    assert redis.Redis.from_url(after.redis_url).get("outlasts") == b"7"
    assert "unserved" in home.cli("temporal", "workflow", "describe", "-w", "outlasts").stdout
