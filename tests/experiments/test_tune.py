"""`cerebrum tune`, from a spreadsheet to a changed file."""

import asyncio
import json
from collections import Counter

import pytest

from cerebrum.catalog.entries import Model
from cerebrum.errors import InputError
from cerebrum.experiments.tuning.candidates import choose_candidates
from cerebrum.payloads.plan import AvailableModels
from cerebrum.spec.scenario import LlmLevel
from tests.support.engine import model, unique
from tests.support.provider import Answer

FLOW = """
    levels:
      - id: answer  # Keep this comment.
        max_output_tokens: 100
        verifiers: [{name: contains, params: {word: right}}]
"""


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

    assert (part["cascade"], part["doubt"]) == (["p:good"], "few_rows")
    assert part["spent_usd"] <= 0.6
    assert "The budget ran out" in part["notes"][0]
    assert (whole["cascade"], whole["spent_usd"]) == (["p:cheap", "p:good"], pytest.approx(2.2))
    assert whole["baseline"] == {"model": "p:good", "score": 1, "cost_usd": 2, "passed": 1}
    assert (whole["tuned"]["score"], whole["tuned"]["cost_usd"]) == (1, pytest.approx(0.6))
    asked = Counter((call.model, call.prompt) for call in engine.calls(marker))
    assert list(asked.values()) == [1] * 40
    added = f"    model_constraint: {{cascade: {json.dumps(whole['cascade'])}}}\n"
    assert file.read_text() == before.replace("comment.\n", f"comment.\n{added}")


def test_candidates_fit_the_level_and_a_large_catalog_is_sampled_by_price():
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

    assert candidates() == [f"p:m{n:02}" for n in range(2, 31, 4)]
    assert "Left out: p:local" in notes[0]
    assert candidates("q:other", "p:local") == ["q:other", "p:local"]
    with pytest.raises(InputError, match="p:m01 cannot run level 'a': denied"):
        candidates("p:m01")
