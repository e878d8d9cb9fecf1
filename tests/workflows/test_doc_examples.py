"""The docs' examples, run as written."""

import json
import shlex

import pytest

from tests.support.attachments import add_files
from tests.support.docs import SCENARIOS, blocks, page
from tests.support.service import Service
from tests.support.stack import until


def type_in(engine, block):
    for line in block.splitlines():
        program, *args = shlex.split(line)
        done = engine.home.cli(*args)
        assert (program, done.returncode) == ("cerebrum", 0), f"{line}\n{done.stderr}"
    return done.stdout


def test_driving_a_job_with_the_temporal_cli(engine):
    engine.provider.on("What is 2+2?", {"answer": "four"})

    assert '"answer":"four"' in type_in(engine, *blocks(page("job-interface"), "sh"))


@pytest.fixture
def connections(engine):
    file = engine.config / "tools.yaml"
    with Service() as service:
        named = {name: {"url": service.url} for name in ("crm", "desk")}
        file.write_text(json.dumps({"connections": named}))
        yield
        file.unlink()


@pytest.mark.parametrize("text", SCENARIOS, ids=lambda text: text.split()[1])
async def test_every_scenario_in_the_docs_runs(engine, connections, text):
    (engine.scenarios / "example.yaml").write_text(text)
    reply = "A-1042" if "order number" in text else {"note": "n", "reply": "r", "confidence": 0.5}
    marker = engine.script(reply) + (" A-1042" if reply == "A-1042" else "")
    files = await add_files(engine, {"orders.csv": b"id,amount,due\n007,1.5,2026-03-25\n"})
    given = {"prompt": marker, "files": files, "inputs": {"id": 7} if "inputs.id" in text else {}}
    job = await engine.start_raw(text.split()[1], given)

    async def approved_to_the_end():
        status = await job.status()
        for gate in status["gates"]:
            await job.decide("approve", gate_id=gate["gate_id"])
        return status["status"] not in ("running", "waiting")

    await until(approved_to_the_end)
    assert (await job.ended()).output not in (None, "", [], {})
