"""A home on a small disk of its own, which fills up. Mounting one takes root, on Linux."""

import subprocess

import pytest

from tests.chaos import checks
from tests.chaos.faults import DISK, Fault
from tests.chaos.rig import fill
from tests.chaos.run import Plan, run
from tests.support.quick_stack import STAND_IN, all_gone, sql, write_config

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture
def disk(tmp_path):
    path = tmp_path / "home"
    path.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=200m,mode=700", "tmpfs", path]
    if (done := subprocess.run(mount, capture_output=True, text=True)).returncode:
        pytest.skip(f"cannot mount a tmpfs: {done.stderr}")
    yield path
    subprocess.run(["umount", "--lazy", path], check=True)


async def test_jobs_outlast_a_full_disk_and_deaths_while_it_is_full(disk):
    faults = (Fault((DISK,), 10), Fault((DISK, "worker", "redis", "postgres", "temporal"), 10))

    evidence = await run(Plan(seed=1, jobs=26, faults=faults), disk.parent)

    assert len(evidence.accepted_at) == 26
    assert [problem for check in checks.CHECKS for problem in check(evidence)] == []


def test_commands_name_a_full_disk_and_work_again_once_there_is_room(disk, make_home, tmp_path):
    config = write_config(tmp_path / "config")
    home = make_home(disk, PYTHONPATH=STAND_IN, CEREBRUM_CONFIG_DIR=config)

    def refused():
        fill(disk)
        error = home.json("up")["error"]
        (disk / "ballast").unlink()
        return error["code"] == "disk_full" and str(disk) in error["message"]

    assert refused()
    stack = home.up()
    sql(stack, "create table kept as select 7 as n")
    fill(disk)
    home.kill("worker")
    pids = home.stack().processes.values()
    assert home.json("down") == {"was_running": True}
    assert all_gone(pids)
    assert refused()
    assert sql(home.up(), "select n from kept") == 7
    home.down()
