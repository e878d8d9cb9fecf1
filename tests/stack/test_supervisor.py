import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psycopg
import pytest
import redis

from cerebrum.stack import control, logs
from tests.support.quick_stack import all_gone, sql
from tests.support.stack import eventually


@pytest.mark.parametrize("name", ["worker", "knowledge", "temporal", "postgres", "redis"])
def test_a_killed_process_alone_is_replaced_at_the_same_address(home, name):
    before = home.stack()

    home.kill(name)

    after = home.stack()
    assert [n for n, pid in after.processes.items() if pid != before.processes[n]] == [name]
    assert after.env == before.env


def test_postgres_comes_back_with_its_data_though_a_busy_backend_outlives_it(home):
    sql(home.stack(), "create table survivor as select 7 as n")
    endless = "do $$ begin loop end loop; end $$"
    with ThreadPoolExecutor() as pool:
        busy = pool.submit(sql, home.stack(), endless)
        find = f"select count(*) from pg_stat_activity where query = '{endless}'"
        eventually(lambda: sql(home.stack(), find))

        home.kill("postgres")

        assert isinstance(busy.exception(), psycopg.OperationalError)
    assert sql(home.stack(), "select n from survivor") == 7


def test_ensure_up_just_after_a_kill_waits_for_the_next_worker(home):
    killed = home.stack().processes["worker"]
    os.kill(killed, signal.SIGKILL)

    stack = control.ensure_up(home.env, starts_jobs=False, say=print)

    assert stack.processes["worker"] != killed
    assert (home.path / "run/worker.ready").exists()


def test_a_new_supervisor_takes_over_a_killed_ones_processes(home):
    before = home.stack().processes

    home.kill("supervisor")

    after = home.stack().processes
    assert [name for name in before if after[name] != before[name]] == ["supervisor"]
    home.kill("redis")
    assert redis.Redis.from_url(home.stack().redis_url).ping()


def test_down_stops_a_killed_supervisors_processes(guest):
    pids = guest.start().processes
    os.kill(pids["supervisor"], signal.SIGKILL)

    assert guest.json("down") == {"was_running": True}
    assert all_gone(pids.values())
    assert "drained" in guest.log("worker")


def test_a_reused_pid_is_left_alone(guest):
    guest.start()
    state_file = guest.path / "run/state.json"
    stale = json.loads(state_file.read_text())
    guest.down()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        for process in stale["processes"].values():
            process["pid"] = bystander.pid
        state_file.write_text(json.dumps(stale))

        assert control.running(guest.env) is None
        assert bystander.pid not in guest.start().processes.values()
        guest.down()
        assert bystander.poll() is None


def test_a_copy_of_a_running_home_does_not_stop_the_original(guest, make_home, tmp_path):
    before = guest.start().processes

    make_home(shutil.copytree(guest.path, tmp_path / "copy")).down()

    assert guest.stack().processes == before


def test_a_restart_keeps_data_and_ports_except_a_port_that_was_taken(home):
    before = home.stack()
    redis.Redis.from_url(before.redis_url).set("kept", "yes")
    job = ["--task-queue", "unserved", "--type", "any", "-w", "kept"]
    home.cli("temporal", "workflow", "start", *job)
    home.down()
    assert all_gone(before.processes.values())

    with socket.create_server(("127.0.0.1", urlsplit(before.redis_url).port)):
        after = home.start()

    assert [name for name in before.env if after.env[name] != before.env[name]] == ["REDIS_URL"]
    assert redis.Redis.from_url(after.redis_url).get("kept") == b"yes"
    assert "unserved" in home.cli("temporal", "workflow", "describe", "-w", "kept").stdout


def test_racing_commands_share_one_stack_which_ends_with_its_home(home, new_home):
    relative = {"env": {"CEREBRUM_HOME": new_home.path.name}, "cwd": new_home.path.parent}
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda options: new_home.json("up", **options), [{}, relative])

    assert first == second
    assert first["temporal_address"] != home.stack().temporal_address
    assert sql(new_home.stack(), "select 1") == sql(home.stack(), "select 1") == 1

    eventually(
        lambda: shutil.rmtree(new_home.path, ignore_errors=True) or not new_home.path.exists()
    )
    eventually(lambda: all_gone(first["processes"].values()))
    assert not new_home.path.exists()


@pytest.mark.slow
def test_temporal_killed_while_making_its_database_starts_again(guest):
    del guest.env["TEMPORAL_ADDRESS"]
    with ThreadPoolExecutor() as pool:
        starting = pool.submit(guest.up)
        while not (guest.path / "temporal/temporal.db").exists():
            assert not starting.done()
        os.kill(eventually(lambda: guest.stack().processes.get("temporal")), signal.SIGKILL)

    assert "temporal" in starting.result().processes


def test_the_servers_stay_up_while_the_worker_drains(home):
    stack = home.stack()
    (home.path / "hold-drain").touch()
    command = [sys.executable, "-m", "cerebrum", "down"]
    with subprocess.Popen(command, env=home.env, stderr=subprocess.PIPE, text=True) as down:
        assert "Waiting up to 60 s" in down.stderr.readline()
        assert sql(stack, "select 1") == 1
        (home.path / "hold-drain").unlink()

    assert down.returncode == 0
    assert home.log("worker").endswith("drained\n")
    assert re.findall(r"stopping (\w+)", home.log("supervisor"))[-1] == "postgres"
    home.start()


def test_down_kills_a_worker_that_outlasts_the_wait(guest):
    pids = guest.start().processes
    (guest.path / "hold-drain").touch()

    done = guest.cli("down", "--wait", "0.2")

    assert "Killing the worker" in done.stderr
    assert all_gone(pids.values())


def test_a_worker_that_refuses_to_start_fails_up_with_its_reason(guest):
    (guest.path / "refuse").write_text("the plugin folder is wrong")

    done = guest.cli("up")

    assert done.returncode == 2
    assert "the plugin folder is wrong" in done.stderr
    assert control.running(guest.env) is None


def test_a_crashing_worker_blocks_only_commands_that_start_jobs(guest):
    worker = guest.start().processes["worker"]
    (guest.path / "refuse").write_text("not today")
    os.kill(worker, signal.SIGKILL)
    said = []

    control.ensure_up(guest.env, starts_jobs=False, say=said.append)

    assert "not today" in said[-1]
    assert guest.cli("up").returncode == 2
    (guest.path / "refuse").unlink()
    assert "worker" in guest.start().processes


def test_a_full_log_is_cut_while_its_writer_carries_on(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "MAX_LOG_BYTES", 8)
    with (tmp_path / "a.log").open("ab", buffering=0) as writer:
        writer.write(b"oldest, newest\n")
        logs.rotate(tmp_path / "a.log")
        writer.write(b"next\n")

    assert (tmp_path / "a.log.1").read_text() == " newest\n"
    assert (tmp_path / "a.log").read_text() == "next\n"
