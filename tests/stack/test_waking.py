"""The supervisor's side of roles that rest, with stand-ins for the roles."""

import json
import os
import signal

import httpx2
import pytest

from cerebrum.util.on_demand import DemandFiles, always_on_roles
from tests.support.stack import eventually


@pytest.fixture
def resting(guest):
    guest.env |= {"CEREBRUM_ALWAYS_ON": "background", "CEREBRUM_WITHOUT": "inference,learner"}
    guest.start()
    eventually(lambda: guest.stack().roles["background"] == "running")
    return guest


def test_a_role_runs_only_once_it_is_requested_and_a_rest_is_no_crash(resting):
    demand = DemandFiles(resting.path / "run")
    status = resting.json("status")
    assert set(status["processes"]) == {"supervisor", "worker", "background"}
    assert status["roles"] == {
        **dict.fromkeys(("jobs", "background"), "running"),
        **dict.fromkeys(("api", "knowledge"), "resting"),
    }

    demand.request("knowledge")
    eventually(lambda: resting.stack().roles["knowledge"] == "running")
    assert demand.take_request("knowledge")
    resting.kill("knowledge")  # It comes back, though nothing requests it.

    (resting.path / "run/knowledge.ready").unlink()
    os.kill(resting.stack().processes["knowledge"], signal.SIGTERM)
    eventually(lambda: resting.stack().roles["knowledge"] == "resting")


@pytest.mark.slow
def test_a_role_that_crashes_on_waking_is_reported_and_retried_ever_more_slowly(resting):
    (resting.path / "crash-api").touch()

    refused = httpx2.get(f"{resting.stack().api_url}/health", trust_env=False, timeout=60)

    assert (refused.status_code, refused.json()["error"]["code"]) == (503, "stack_failed")
    status, doctor = resting.cli("status", "--json"), resting.cli("doctor", "--json")
    assert (status.returncode, json.loads(status.stdout)["roles"]["api"]) == (0, "failed")
    checks = {check["name"]: check for check in json.loads(doctor.stdout)["checks"]}
    assert (checks["api"]["status"], checks["knowledge"]["status"]) == ("fail", "ok")
    assert "it crashed" in checks["api"]["detail"]
    assert "Resting" in checks["knowledge"]["detail"]
    assert resting.log("supervisor").count("api started") < 20

    (resting.path / "crash-api").unlink()
    assert resting.json("up")["roles"]["api"] == "running"


@pytest.mark.slow
def test_a_role_that_crashes_just_after_it_is_ready_has_failed(resting):
    (resting.path / "crash-when-ready-knowledge").touch()

    DemandFiles(resting.path / "run").request("knowledge")

    eventually(lambda: resting.stack().roles["knowledge"] == "failed")


@pytest.mark.slow
def test_every_role_is_started_while_the_worker_does_not_look_for_their_work(resting):
    eventually(lambda: set(resting.stack().roles.values()) == {"running"})


@pytest.mark.parametrize("setting", [{"CEREBRUM_ALWAYS_ON": "apii"}, {"CEREBRUM_IDLE_S": "nan"}])
def test_a_bad_setting_starts_nothing(new_home, setting):
    done = new_home.cli("up", env=setting)

    assert (done.returncode, next(iter(setting)) in done.stderr) == (2, True)
    assert not (new_home.path / "run/state.json").exists()


def test_roles_whose_metrics_are_scraped_stay_on():
    assert always_on_roles({}) == set()
    assert {"api", "learner"} < always_on_roles({"CEREBRUM_METRICS_PORT": "9464"})
