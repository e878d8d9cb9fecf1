"""The api role, and the commands that wait for it."""

import os
import signal

import httpx2
import pytest

from cerebrum.util.worker_roles import default_roles
from tests.support.api import error_of
from tests.support.stack import eventually


def test_the_api_role_runs_by_default_only_if_a_port_is_set():
    assert "api" not in default_roles({})
    assert "api" in default_roles({"CEREBRUM_API_PORT": "8000"})
    assert default_roles({"CEREBRUM_WITHOUT": "jobs, knowledge,learner"}) == [
        *("jobs", "background", "inference")
    ]


@pytest.mark.slow
def test_the_stack_serves_the_api_with_tokens_from_the_command_line(make_home, tmp_path):
    (tmp_path / "gated.yaml").write_text(
        "id: gated\nversion: 1.0.0\nlevels: [{id: ask, kind: human_approval}]"
    )
    home = make_home(CEREBRUM_SCENARIOS_DIR=tmp_path, CEREBRUM_WITHOUT="learner,background")
    created = home.json("token", "create", "--tenant", "acme", "--role", "a", "--role", "b")
    url = home.stack().api_url
    bearer = {"Authorization": f"Bearer {created['token']}"}

    with httpx2.Client(base_url=url, headers=bearer, trust_env=False, timeout=120) as http:
        assert http.get("/v1/me").json()["roles"] == ["a", "b"]
        decision = http.post("/v1/route", json={"text": "list my jobs"}).json()
        reward = {"decision_id": decision["decision_id"], "score": 1}
        stranger = {"Authorization": f"Bearer {home.cli('token', 'create').stdout.strip()}"}
        theirs = http.post("/v1/route/reward", json=reward, headers=stranger)
        assert error_of(theirs) == (404, "unknown_decision")
        assert http.post("/v1/route/reward", json=reward).json()["score"] == 1

        # A job can be read before any worker has accepted it.
        worker = home.stack().processes["worker"]
        os.kill(worker, signal.SIGSTOP)
        try:
            job = {"scenario": "gated", "prompt": "hi", "job_id": "early"}
            assert http.post("/v1/jobs", json=job).status_code == 201
            assert http.get("/v1/jobs/early").json()["status"] == "running"
        finally:
            os.kill(worker, signal.SIGCONT)
        eventually(lambda: http.get("/v1/jobs/early").json()["gates"])
        assert http.get("/v1/jobs/early/input").json()["prompt"] == "hi"

        os.kill(home.stack().processes["api"], signal.SIGKILL)
        assert home.json("status")["api_url"] == url
        assert http.get("/health").status_code == 200
        assert home.json("token", "revoke", created["token_id"])["revoked_at"]
        assert error_of(http.get("/v1/me")) == (401, "unauthenticated")

    listed = home.cli("token", "list", "--tenant", "acme").stdout
    assert "revoked" in listed
    assert created["token"] not in listed + home.log("api")
    assert home.cli("token", "revoke", "absent").returncode == 2
    home.down()
