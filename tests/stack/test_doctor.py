import json

import pytest

from tests.support.quick_stack import refusing_address


def checks(done):
    return {check["name"]: check for check in json.loads(done.stdout)["checks"]}


def test_doctor_logs_in_to_each_service_and_notices_a_worker_that_does_not_poll(home):
    done = home.cli("doctor", "--json")

    found = checks(done)
    failed = [name for name, check in found.items() if check["status"] == "fail"]
    assert failed == ["worker", "knowledge", "background"]
    assert {found[name]["status"] for name in ("temporal", "postgres", "redis")} == {"ok"}
    assert found["keys"]["detail"] == "Set: ACME_KEY"
    assert "sk-first" not in done.stdout
    assert done.returncode == 1
    assert "ollama" not in home.stack().processes


@pytest.mark.slow
def test_a_stopped_stack_is_not_a_failure(new_home):
    done = new_home.cli("doctor", "--json")

    assert done.returncode == 0
    assert "cerebrum up" in checks(done)["stack"]["detail"]
    assert list(new_home.path.iterdir()) == []


def test_doctor_reports_every_fault_at_once(new_home, tmp_path):
    broken = tmp_path / "programs/temporal-1.7"
    (broken / "bin").mkdir(parents=True)
    (broken / "bin/temporal").touch()
    (broken / ".installed").touch()
    with refusing_address() as address:
        faults = {
            "CEREBRUM_CACHE_DIR": tmp_path,
            "CEREBRUM_CONFIG_DIR": tmp_path,
            "REDIS_URL": f"redis://{address}",
        }
        found = checks(new_home.cli("doctor", "--json", env=faults))

    failed = [name for name, check in found.items() if check["status"] == "fail"]
    assert failed == ["temporal program", "config", "redis"]
    assert f"Delete {broken}" in found["temporal program"]["detail"]
