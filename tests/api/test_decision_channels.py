"""Deciding one gate through Temporal, the CLI, HTTP, the pages and Slack."""

import asyncio
import threading
from dataclasses import dataclass

import pytest
import yaml

from cerebrum.api.routes.slack import PATH
from tests.support.api import Api, User, served
from tests.support.engine import Engine, unique
from tests.support.pages import Visitor
from tests.support.provider import Answer
from tests.support.slack import Slack, click, signed
from tests.support.stack import until

TENANT = unique("t")
WAYS = ("by_temporal", "by_cli", "by_http", "by_page", "by_slack")
LEVELS = """
levels:
  - {id: ask, kind: human_approval, metadata: {approver_role: lead}}
  - {id: after}
"""


@dataclass
class Ways:
    """Each `by_*` method approves the gate, with its own name as the decider."""

    engine: Engine
    api: Api
    slack: Slack
    user: User
    visitor: Visitor

    async def gate(self, hold=None):
        marker = self.engine.script(Answer("done", hold=hold))
        job = await self.engine.start(LEVELS, marker, tenant=TENANT)
        await until(lambda: self.slack.sent("chat.postMessage", job.id))
        return job, marker

    async def by_temporal(self, job):
        signal = ["signal", "-w", job.id, "--name", "approve", "--input", '{"by": "by_temporal"}']
        await asyncio.to_thread(self.engine.home.cli, "temporal", "workflow", *signal)

    async def by_cli(self, job):
        await asyncio.to_thread(self.engine.home.cli, "approve", job.id, "--by", "by_cli")

    async def by_http(self, job):
        await self.user.post(f"/v1/jobs/{job.id}/decisions", decision="approve")

    async def by_page(self, job):
        await self.visitor.submit(
            f"/jobs/{job.id}/decide", {"decision": "approve", "gate_id": "ask"}
        )

    async def by_slack(self, job):
        body = click(self.slack.sent("chat.postMessage", job.id)[0], "Approve", "U1")
        await self.api.http.post(PATH, content=body, headers=signed(body))

    async def winner(self, job, marker):
        assert (await job.ended()).output == "done"
        (decided,) = job.data("approval_decided")
        (update,) = await until(lambda: self.slack.sent("chat.update", job.id))
        assert update["text"].startswith(f"Approved by {decided['by']}.")
        assert len(self.engine.calls(marker)) == 1
        return decided["by"]


@pytest.fixture(scope="module")
async def ways(shared_engine):
    tenant = {"channel": "C1", "users": {"U1": {"name": "by_slack", "roles": ["lead"]}}}
    file = shared_engine.config / "slack.yaml"
    file.write_text(yaml.safe_dump({"tenants": {TENANT: tenant}}))
    with Slack() as slack:
        async with served(shared_engine, **slack.env) as api, Visitor(api) as visitor:
            await visitor.sign_in(await api.user("lead", tenant=TENANT, owner="by_page"))
            user = await api.user("lead", tenant=TENANT, owner="by_http")
            yield Ways(shared_engine, api, slack, user, visitor)
    file.unlink()


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
async def test_each_way_decides_the_gate(engine, ways, way):
    job, marker = await ways.gate()

    await getattr(ways, way)(job)

    assert await ways.winner(job, marker) == way


async def test_of_all_five_at_once_one_wins_and_four_are_refused(engine, ways):
    hold = threading.Event()  # Keeps the job running, so that it records each refusal.
    job, marker = await ways.gate(hold)

    def refused():
        from_slack = (
            ["by_slack"] if ways.slack.sent("chat.postEphemeral", "Nothing changed") else []
        )
        return {*from_slack, *(refusal["by"] for refusal in job.data("decision_refused"))}

    await asyncio.gather(*(getattr(ways, way)(job) for way in WAYS))

    await until(lambda: len(refused()) >= 4)
    hold.set()
    winner = await ways.winner(job, marker)
    assert sorted([winner, *refused()]) == sorted(WAYS)
