"""`cerebrum tune`, from a spreadsheet to a changed file."""

import asyncio
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from cerebrum import AsyncCerebrumClient
from cerebrum.catalog.entries import Model
from cerebrum.errors import InputError
from cerebrum.experiments.tuning.candidates import choose_candidates, tuning_variants
from cerebrum.payloads.plan import AvailableModels
from cerebrum.spec.scenario import LlmLevel
from tests.support.api import served
from tests.support.engine import model, unique
from tests.support.experiments import design, ended, run
from tests.support.provider import Answer

FLOW = """
    levels:
      - id: answer  # Keep this comment.
        max_output_tokens: 100
        verifiers: [{name: contains, params: {word: right}}]
"""


@pytest.mark.slow
async def test_each_model_answers_each_row_once_even_across_a_budget_that_ran_out(engine, tmp_path):
    prices = {"cheap": 100, "good": 1_000}
    engine.configure([model(f"p:{name}", price=(0, usd)) for name, usd in prices.items()])

    def answer(call):
        is_wrong = call.model == "cheap" and int(call.prompt.split()[1]) % 5 == 0
        return Answer("wrong" if is_wrong else "right", output_tokens=100)

    marker, name, data = engine.script(answer), engine.write(FLOW), tmp_path / "rows.csv"
    data.write_text("prompt,expected\n" + "".join(f"{marker} {n},right\n" for n in range(20)))
    file = engine.scenarios / f"{name}.yaml"
    before, command = file.read_text(), ["tune", name, "--data", data, "--level", "answer"]
    command += ["--id", unique()]

    part = await asyncio.to_thread(engine.home.json, *command, "--max-cost", "0.6")
    whole = await asyncio.to_thread(engine.home.json, *command, "--max-cost", "5", "--write")
    written = file.read_text()
    loose = await asyncio.to_thread(
        engine.home.json, *command, "--max-cost", "5", "--tolerance", "0.3"
    )

    assert (part["cascade"], part["doubt"]) == (["p:good"], "few_rows")
    assert part["spent_usd"] <= 0.6
    assert "The budget ran out" in part["notes"][0]
    assert whole["cascade"] == ["p:cheap", "p:good"]
    assert (whole["baseline"]["model"], whole["baseline"]["score"]) == ("p:good", 1)
    assert (whole["tuned"]["score"], whole["tuned"]["reached"]["p:good"]) == (1, 0.2)
    assert whole["tuned"]["cost_usd"] == pytest.approx(0.6, abs=0.1)
    # The last of a budget can buy a reply that is cut short, which is no answer.
    answered = (call for call in engine.calls(marker) if call.max_output_tokens == 100)
    asked = Counter((call.model, call.prompt) for call in answered)
    assert list(asked.values()) == [1] * 40
    added = f"    model_constraint: {{cascade: {json.dumps(whole['cascade'])}}}\n"
    assert loose["cascade"] == ["p:cheap"]
    assert written == before.replace("comment.\n", f"comment.\n{added}")


async def test_over_http_a_later_check_asks_no_model_twice_and_one_that_is_down_is_left_out(engine):
    engine.configure([model(f"p:{name}") for name in ("bad", "good", "down")])
    marker = engine.by_model(bad="wrong", good="right", down=Answer(status=503))
    check = "{id: check, kind: verify, verifiers: [{name: contains, params: {word: right}}]}"
    name = engine.write(f"levels: [{{id: answer, patience_s: 0}}, {check}]")
    rows, models = [{"prompt": marker, "expected": "right"}], ["p:bad", "p:good", "p:down"]
    async with served(engine) as api:
        user, other = await api.user(), await api.user()
        async with AsyncCerebrumClient(api.url, user.secret) as client:
            started = await client.start_experiment(
                name, rows, max_cost_usd=1, tune="answer", models=models
            )
            await client.wait_for_experiment(started.id)
            report = await client.get_tuning(started.id)
        trials = (await ended(engine, started.id)).trials
        (down,) = (trial.levels["answer"] for trial in trials if trial.variant == "p:down")
        path = f"/v1/experiments/{started.id}/tuning"
        assert (await other.request("GET", path)).status_code == 404
        assert (await api.http.get(path)).status_code == 401

    assert sorted(engine.models_called(marker)) == ["bad", "down", "good"]
    assert [(each.model, each.passed) for each in report.models] == [("p:bad", 0), ("p:good", 1)]
    assert down.error_code == "models_failed"
    assert "p:down gave no answer to 1 row, and is left out" in report.notes[-1]


def test_the_candidates_are_all_that_fit_the_level_and_need_no_download():
    weights = {"huggingface": "x/y", "files": ["z"]}
    entries = [model(f"p:m{n:02}", price=(n, n)) for n in range(1, 31)]
    entries += [model("p:local", "free", price=(0, 0), weights=weights), model("q:other")]
    offer = AvailableModels(
        models=[Model(**entry) for entry in entries],
        unusable={"p:m01": "denied"},
        defaults=[],
        bands={"cheap": {"default": "cheap"}},
    )
    level, notes = LlmLevel(id="a", model_constraint={"allow": ["p:*"]}), []

    def candidates(*named):
        return choose_candidates(level, named, offer, "cheap", notes.append)

    assert candidates() == [f"p:m{n:02}" for n in range(2, 31)]
    assert "download: p:local" in notes[0]
    assert candidates("q:other", "p:local") == ["q:other", "p:local"]
    with pytest.raises(InputError, match="p:m01 cannot run level 'a': denied"):
        candidates("p:m01")


async def test_a_candidates_outage_is_noticed_though_its_job_goes_on(engine):
    engine.configure([model("p:down")])
    marker = engine.by_model(down=Answer(status=503))
    planned = design(engine, "levels: [{id: x, patience_s: 0.5}]", [marker])
    variants = tuning_variants(planned.bundle, "x", ["p:down"])
    (trial,) = (await run(engine, replace(planned, variants=variants))).trials

    assert (trial.status, trial.failed_in_outage) == ("succeeded", True)


async def test_the_guides_verifier_forgives_a_last_line_end(engine):
    guide = (Path(__file__).parents[2] / "docs/guides/tuning.md").read_text()
    marker = engine.script("A-1042\n")
    job = await engine.run(guide.split("version: 1.0.0\n")[1].split("```")[0], f"{marker} A-1042")

    assert job.result["status"] == "succeeded"
