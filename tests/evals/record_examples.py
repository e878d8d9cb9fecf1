"""Makes the fixtures in examples/ again: pytest tests/evals/record_examples.py"""

import pytest

from tests.support.engine import model
from tests.support.examples import CASES, EXAMPLES, play


@pytest.mark.parametrize(("name", "case"), CASES.items(), ids=CASES)
async def test_record(author, engine, name, case):
    engine.configure([model("acme:writer", strength=50), model("acme:judge")])
    job = await play(author, case, "run", EXAMPLES / f"{case.scenario}.yaml", *case.args)

    assert job.result["status"] in ("succeeded", "rejected"), job.result
    await author.cli("record", job.id, "--name", name, "--scripted", "--force")
