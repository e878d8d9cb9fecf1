"""The Compose file and the image. No Docker engine is used."""

import json
import re
import shutil
import threading

import httpx2
import pytest
import yaml

from cerebrum.util.worker_roles import ROLES
from tests.support.collector import Collector
from tests.support.compose import PASSWORDS, Deployment, config
from tests.support.knowledge import Qdrant
from tests.support.provider import Provider
from tests.support.quick_stack import write_config
from tests.support.slack import Slack, click, signed
from tests.support.stack import eventually
from tests.support.tree import ROOT

SECRETS = {name: f"made-up-{name.lower()}" for name in PASSWORDS}
FLOW = "id: gated\nversion: 1.0.0\nlevels: [{id: draft}, {id: ask, kind: human_approval}]"


def test_every_role_has_a_service_and_every_service_is_pinned_checked_and_private():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]

    built = {
        name: service["command"][-1] for name, service in services.items() if "build" in service
    }
    assert built == {role: role for role in ROLES}
    for name, service in services.items():
        assert name in built or re.search(r":v?\d+\.\d+", service["image"])
        assert "healthcheck" in service or service["restart"].startswith("on-failure")
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
    assert re.findall(r"^USER (.*)", (ROOT / "Dockerfile").read_text(), re.M) == ["10001"]


@pytest.mark.slow
@pytest.mark.parametrize("blank", PASSWORDS)
def test_compose_refuses_the_file_without_each_password(tmp_path, blank):
    done = config(tmp_path, **SECRETS | {blank: ""})

    assert done.returncode and blank in done.stderr


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_files_commands_and_variables_make_a_working_deployment(tmp_path):
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    for folder in ("flows", "knowledge"):
        (tmp_path / folder).mkdir()
    (tmp_path / "flows" / "gated.yaml").write_text(FLOW)
    with Provider() as provider, Slack() as slack, Collector() as collector, Qdrant() as qdrant:
        tenants = "tenants: {default: {channel: C1, users: {U1: {name: ana}}}}"
        (write_config(tmp_path / "config", provider.url) / "slack.yaml").write_text(tenants)
        keys = {"ACME_KEY": "sk-acme-0123456789", "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
        with Deployment(tmp_path, qdrant.url, **SECRETS, **slack.env, **keys) as deployment:
            start(deployment)
            run_a_job(deployment, provider, slack)

            eventually(lambda: collector.named("end_job"))
            assert len({span.trace_id for span in collector.spans}) == 1
            assert collector.named("invoke_workflow gated") and collector.named("chat small")
            for name in (*ROLES, "second"):
                assert all(json.loads(line)["role"] for line in deployment.log(name).splitlines())


def start(deployment):
    deployment.start_servers()
    for _ in range(2):
        assert deployment.start("temporal-namespace").wait() == 0
    for role in ROLES:  # At once, on an empty database.
        deployment.start(role)
    for role in ROLES:
        eventually(lambda role=role: deployment.is_healthy(role, role), 400)
    assert "lacks Cerebrum's search attributes" not in deployment.log("jobs")


def run_a_job(deployment, provider, slack):
    """Its worker is stopped in the middle of a call, and one with another disk ends it."""
    made = deployment.execute("api", "cerebrum", "token", "create")
    assert made.returncode == 0, made.stderr
    assert not (deployment.folder / "api-disk" / "run").exists()
    bearer = {"Authorization": f"Bearer {made.stdout.strip()}"}
    url, release = deployment.url("api", "CEREBRUM_API_PORT"), threading.Event()
    provider.on("ticket", lambda _: release.wait() and "a draft")
    with httpx2.Client(base_url=url, headers=bearer, trust_env=False, timeout=120) as http:
        job = {"scenario": "gated", "prompt": "ticket", "job_id": "j"}
        assert http.post("/v1/jobs", json=job).status_code == 201
        eventually(lambda: provider.calls_with("ticket"), 120)
        deployment.processes["jobs"].terminate()
        deployment.start("jobs", "second")
        eventually(lambda: not deployment.is_healthy("jobs", "jobs"))
        release.set()
        assert deployment.processes["jobs"].wait() == 0

        (post,) = eventually(lambda: slack.sent("chat.postMessage"), 200)
        waiting = 'cerebrum_jobs{status="waiting"} 1.0'
        eventually(lambda: waiting in http.get(f"{deployment.url('api')}/metrics").text)
        body = click(post, "Approve", "U1")
        assert http.post("/slack/actions", content=body, headers=signed(body)).is_success
        assert eventually(lambda: http.get("/v1/jobs/j").json()["output"]) == "a draft"
        assert len(provider.calls_with("ticket")) == 1
        ended = 'cerebrum_jobs_ended_total{status="succeeded"} 1.0'
        eventually(lambda: ended in http.get(f"{deployment.url('second')}/metrics").text)
