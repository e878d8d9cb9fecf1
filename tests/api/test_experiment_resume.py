"""Resuming an experiment over HTTP."""

from tests.support import experiments
from tests.support.api import ANSWER, served
from tests.support.projects import repository


async def test_a_token_cannot_resume_one_on_a_repository_that_it_could_not_name(engine, tmp_path):
    repository(tmp_path / "app", {"a.txt": "hello"})
    marker = engine.script()
    async with served(engine) as api:
        user = await api.user()
        options = {"max_cost_usd": 1e-6, "tenant": user.tenant, "repo": str(tmp_path / "app")}
        stopped = await experiments.run(
            engine, experiments.design(engine, ANSWER, [marker], **options)
        )
        assert stopped.status == "budget_exceeded"

        reply = await user.request(
            "POST", f"/v1/experiments/{stopped.id}/resume", json={"max_cost_usd": 1}
        )

    assert (reply.status_code, reply.json()["error"]["code"]) == (403, "repo_not_allowed")
    assert not engine.calls(marker)
