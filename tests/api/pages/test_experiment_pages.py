import json

import pytest
from playwright.async_api import expect

from cerebrum.api.pages.experiments import _rows_context
from cerebrum.api.pages.score_plot import score_plot
from cerebrum.experiments.report import build_report
from tests.support import experiments
from tests.support.engine import model, unique
from tests.support.experiment_results import experiment_with
from tests.support.pages import Visitor, at_each_width

FLOW = """
levels: [{id: a}]
scorers:
  - {name: equals}
  - {name: llm_judge}
  - {name: assert, params: {that: "output | length == expected | length"}}
"""
MODELS = ["acme:a", "acme:b"]
MARKUP = "<img src=x onerror=alert(1)>"


async def test_the_page_plots_the_variants_and_opens_a_row_that_differs(api, engine, ana, page):
    def reply(call):
        if "<reference>" in call.prompt:
            # A careless judge, whose score of 1 must not count where its verdict fails.
            return json.dumps({"score": 1, "verdict": "<work>\nok" in call.prompt})
        return MARKUP if "hard" in call.prompt and call.model == "a" else "ok"

    engine.configure([model(name) for name in MODELS])
    marker = engine.script(reply)
    rows = [f"{marker} easy", f"{marker} hard"]
    design = experiments.design(engine, FLOW, rows, models=MODELS, tenant=ana.tenant)
    name = await experiments.start(engine, design, unique("a/b %41 "))

    await page.get_by_role("link", name="Experiments").click()
    await page.get_by_role("link", name=name).click()
    await expect(page.locator(".heading .pill")).to_have_text("succeeded")
    await expect(page.locator("#plot circle")).to_have_count(2)
    await expect(page.locator("#variants strong")).to_have_text(["50.0%", "100.0%"])
    await expect(page.locator("#comparisons")).to_contain_text("cannot tell")
    await page.locator(".example summary").click()
    await expect(page.locator("#row-2 .expected")).to_contain_text("ok")
    await expect(page.locator(".trial")).to_have_count(2)
    wrong = page.locator(".trial").first
    await expect(wrong.locator(".shown")).to_have_text(MARKUP)
    await expect(wrong).to_contain_text("llm_judge: fail")
    async for _ in at_each_width(page):
        pass

    for number in (0, 3, 10**20):
        assert (await page.request.get(f"{page.url}/rows/{number}")).status == 404

    async with Visitor(api) as stranger:
        url = page.url
        assert (await stranger.get(url)).url.path == "/signin"
        await stranger.sign_in(await api.user())
        assert [(await stranger.get(url + end)).status_code for end in ("", "/rows/1")] == [
            404,
            404,
        ]
        assert "No experiments yet" in (await stranger.get("/experiments")).text

    await wrong.get_by_role("link", name="Job").click()
    await expect(page.locator("main")).to_contain_text(f"{marker} hard")


def test_rows_are_paged():
    experiment = experiment_with({"a": [1] * 300, "b": [1, 0] * 60})
    last = _rows_context(experiment, None, 9)
    assert (last["page"], last["counts"]) == (2, {"differ": 60, "wrong": 60, "all": 300})
    assert [at for at, *_ in last["rows"]] == list(range(101, 120, 2))


@pytest.mark.parametrize("costs", [[0, 0, 0], [1e-9, 1e-9, 1e-9], [0, 0.002, 0.003], [0, 1e-6, 4]])
def test_every_variant_has_its_own_place_in_the_plot_in_order_of_cost(costs):
    report = build_report(experiment_with({name: [1] for name in "abc"}, costs))
    points = score_plot(report.variants).points
    places = [(point.x, point.shift_px) for point in points]
    assert places == sorted(set(places))
    assert all(0 <= p.x <= 100 and 0 <= p.top <= p.y < p.bottom <= 100 for p in points)
