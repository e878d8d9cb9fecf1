"""Experiments from the command line, over HTTP and from the Python clients."""

import asyncio
import json
from xml.etree import ElementTree

import pytest

from cerebrum import AsyncCerebrumClient, CerebrumClient, CerebrumError
from cerebrum.experiments.design import name_variants
from cerebrum.jobs.loader import load_bundle
from cerebrum.store.jobs.costs import sum_costs
from tests.support.api import ANSWER, served
from tests.support.engine import unique
from tests.support.stack import until


@pytest.mark.slow
async def test_the_command_compares_two_files_of_one_id_and_serves_ci(engine, tmp_path):
    marker = engine.script(lambda call: "yes" if "please" in call.prompt else "no")
    for folder, prompt in (("old", "{{ prompt }}"), ("new", "please {{ prompt }}")):
        (tmp_path / folder).mkdir()
        level = f"{{id: say, prompt: '{prompt}', verifiers: [{{name: {folder}_check}}]}}"
        (tmp_path / folder / "flow.yaml").write_text(f"id: f\nversion: 1.0.0\nlevels: [{level}]")
        (tmp_path / folder / "plugins").mkdir()
        (tmp_path / folder / "plugins" / "own.py").write_text(
            f"import cerebrum\ncerebrum.register_verifier('{folder}_check')(lambda subject: True)"
        )
    (tmp_path / "data.csv").write_text(f"prompt,expected\n{marker} 1,Yes\n{marker} 2,Yes\n")
    command = ["experiment", "old/flow.yaml", "--data", "data.csv", "--max-cost", 1, "--json"]
    options = ["--against", "new/flow.yaml", "--min-score", 0.5, "--junit", "out/junit.xml"]

    done = engine.home.cli(*command, *options, cwd=tmp_path)
    report = json.loads(done.stdout)
    assert [(v["name"], v["rows"], v["failed"], v["score"]) for v in report["variants"]] == [
        ("old/flow.yaml", 2, 0, 0),
        ("new/flow.yaml", 2, 0, 1),
    ]
    assert done.returncode == 1 and "old/flow.yaml scores 0" in done.stderr
    assert "4/4 jobs" in done.stderr
    assert len(list(ElementTree.parse(tmp_path / "out/junit.xml").iter("testcase"))) == 4

    refused = engine.home.cli(*command, "--model", "acme:smal", cwd=tmp_path)
    assert (
        refused.returncode == 2 and "acme:small" in json.loads(refused.stdout)["error"]["message"]
    )
    assert len(engine.calls(marker)) == 4


def test_variants_get_the_shortest_distinct_names(engine):
    one, other = (load_bundle(engine.write(ANSWER), engine.scenarios) for _ in range(2))

    def names(*files, models=()):
        return [variant.name for variant in name_variants(files[0], models, files[1:])]

    assert names(("a.yaml", one), ("b.yaml", other)) == [one.root, other.root]
    assert names(("x/a.yaml", one), ("y/b.yaml", one)) == ["a.yaml", "b.yaml"]
    assert names(("a.yaml", one), ("a.yaml", one)) == ["a.yaml (1)", "a.yaml (2)"]
    assert names(("a.yaml", one), models=["m", "n", "m"]) == ["m", "n"]
    assert names(("a", one), ("b", one), models=["m"]) == ["a on m", "b on m"]


async def test_http_keeps_tenants_apart_and_asks_about_a_large_budget(engine):
    marker = engine.script()
    schema = "inputs: {type: object, properties: {n: {type: integer}}}\n"
    # A scenario may have the id that is an experiment's workflow type.
    scenario = engine.write(schema + ANSWER, "experiment")
    rows, name = [{"prompt": marker, "expected": "ok"}], unique("e")
    async with served(engine) as api:
        admin, other = await api.user("admin"), await api.user()
        async with AsyncCerebrumClient(api.url, admin.secret) as client:
            for bad, problem in (
                ({"prompt": marker}, "Row 2 has no `expected`"),
                (rows[0] | {"inputs": {"n": "x"}}, "Row 2, for experiment"),
                (rows[0] | {"files": ["file_0"]}, "no file with the id"),
            ):
                with pytest.raises(CerebrumError, match=problem):
                    await client.start_experiment(scenario, [*rows, bad], max_cost_usd=1)
            with pytest.raises(CerebrumError, match="A path on the server cannot be used"):
                await client.start_experiment(
                    scenario, rows, max_cost_usd=1, repo=str(engine.config)
                )
            for _ in range(2):
                await client.start_experiment(scenario, rows, max_cost_usd=50, id=name)
            await until(lambda: engine.job(name).approvals())
            assert not engine.calls(marker)
            await client.decide(name, "approve")
            report = await client.wait_for_experiment(name)
            assert report.variants[0].score == 1 and len(engine.calls(marker)) == 1
            assert (await client.wait((await client.start("hi", scenario=scenario)).job_id)).output
        with CerebrumClient(api.url, admin.secret) as client:
            assert [row.id for row in await asyncio.to_thread(client.experiments)] == [name]
            assert (await asyncio.to_thread(client.get_trials, name)).trials[0].output == "ok"

        for page in (f"/jobs/{name}", f"/jobs/{name}:row1.v1", f"/v1/jobs/{name}:row1.v1/calls"):
            assert (await admin.request("GET", page)).status_code == 200
        listed = await api.backend.queries.jobs(tenant=admin.tenant, without_trials=True)
        assert [job.parent_id for job in listed] == [None, None]
        costs = await sum_costs(api.backend.database, None, admin.tenant)
        calls = {name: spend.calls for name, spend in costs.by["scenario"].items()}
        assert calls == {"(experiments)": 1, "experiment": 1}
        path = f"/v1/experiments/{name}"
        assert "<testsuite" in (await admin.request("GET", f"{path}/junit")).text
        reads = [("GET", path + part) for part in ("", "/progress", "/trials", "/junit")]
        for method, url in (*reads, ("POST", f"{path}/resume"), ("POST", f"{path}/cancel")):
            assert (await other.request(method, url)).status_code == 404
            assert (await api.http.request(method, url)).status_code == 401
        assert (await other.get("/v1/experiments"))["items"] == []
        taken = await other.post(
            "/v1/experiments", scenario=scenario, rows=rows, max_cost_usd=1, id=name
        )
        assert taken.status_code == 409
    (engine.scenarios / "experiment.yaml").unlink()
