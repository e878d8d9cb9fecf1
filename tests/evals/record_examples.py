"""Makes the fixtures in examples/ again: pytest tests/evals/record_examples.py"""

import pytest

from tests.support.engine import model
from tests.support.examples import CASES, DESK, EXAMPLES, SEEING, demo_desk, play


@pytest.fixture(scope="module")
def desk(shared_engine):
    shared_engine.home.env["EMBEDDING_PROVIDER"] = "hash"
    with demo_desk(shared_engine):
        yield


@pytest.fixture(scope="module")
def knowledge(desk, shared_engine):
    shared_engine.home.up()
    done = shared_engine.home.cli("knowledge", "ingest", DESK / "knowledge")
    assert done.returncode == 0, done.stderr
    yield
    # A fixture holds its sources' paths, and these should not name the checkout's folder.
    for path in DESK.glob("golden/*.json"):
        path.write_text(path.read_text().replace(f"{EXAMPLES.parent}/", ""))


@pytest.mark.parametrize(("name", "case"), CASES.items(), ids=CASES)
async def test_record(author, engine, request, name, case):
    if case.scenario == "support_desk":  # These come last, so that no other gets its documents.
        request.getfixturevalue("knowledge")
    engine.configure([SEEING, model("acme:judge")])
    job = await play(author, case, "run", EXAMPLES / f"{case.scenario}.yaml", *case.args)

    assert job.result["status"] in ("succeeded", "rejected"), job.result
    await author.cli("record", job.id, "--name", name, "--scripted", "--force")
