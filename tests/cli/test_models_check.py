"""`cerebrum models --check`, against a stand-in that misbehaves in one way at a time."""

import json
from dataclasses import replace

import pytest
import yaml
from click.testing import CliRunner

from cerebrum.cli.main import main
from tests.support.engine import KEY, model
from tests.support.models import APIS
from tests.support.provider import Answer, Provider

REFUSAL = Answer(status=400, error_body={"error": {"message": "Unsupported parameter."}})


def well_behaved(call):
    if call.tools and not call.results:
        return Answer(calls=[("get_weather", {"city": "Paris"})])
    return {"city": "Paris"} if "JSON" in call.prompt else "ready"


@pytest.fixture
def check(tmp_path):
    def run(answer=well_behaved, *args, api="openai_chat", key=KEY, models=None, **entry):
        provider.on("", answer)
        acme = {"api": api, "base_url": f"{provider.url}/v1", "api_key_env": "ACME_KEY"}
        catalog = {"providers": {"acme": acme}, "models": models or [model("acme:small", **entry)]}
        (tmp_path / "model_catalog.yaml").write_text(yaml.safe_dump(catalog))
        (tmp_path / "team_controls.yaml").write_text("{}")
        env = {"CEREBRUM_CONFIG_DIR": str(tmp_path), "CEREBRUM_HOME": str(tmp_path / "home")}
        return CliRunner().invoke(
            main, ["models", "--check", *args], env=env | {"ACME_KEY": key}, catch_exceptions=False
        )

    with Provider() as provider:
        run.calls = provider.calls
        yield run


def only_report(result):
    (report,) = json.loads(result.stdout)["models"]
    return report


@pytest.mark.parametrize("api", APIS)
def test_a_working_model_passes_within_the_stated_cost(check, api):
    result = check(well_behaved, "--json", api=api)

    report = only_report(result)
    assert [report[probe]["status"] for probe in ("text", "json", "tool_call")] == ["ok"] * 3
    assert (result.exit_code, report["disagreements"], len(check.calls)) == (0, [], 4)
    billed = sum(call.billed[0] + 2 * call.billed[1] for call in check.calls) / 1e6
    stated = float(result.stderr.partition("at most $")[2].split()[0])
    assert report["cost_usd"] == pytest.approx(billed)
    assert billed < stated < 0.05


def unless(condition, answer):
    return lambda call: answer if condition(call) else well_behaved(call)


def asks_for_text(call):
    return "one word" in call.prompt


@pytest.mark.parametrize(
    ("answer", "entry", "advice"),
    [
        (unless(lambda c: "temperature" in c.body, REFUSAL), {}, "refuses `temperature`"),
        (unless(lambda c: "reasoning_effort" in c.body, REFUSAL), {"efforts": ["low"]}, "`low`"),
        (unless(lambda c: "response_format" in c.body, REFUSAL), {}, "refuses a reply schema"),
        (unless(lambda c: "JSON" in c.prompt, "Paris"), {}, "ignores a reply schema"),
        (unless(lambda c: c.tools, REFUSAL), {}, "refuses tools"),
        (well_behaved, {"features": []}, "Add `tools`"),
        (unless(asks_for_text, Answer("ready", reasoning=300)), {}, "reasons_by_default"),
        (unless(asks_for_text, Answer("ready", reasoning=5000)), {}, "reasons_by_default"),
        (unless(asks_for_text, "Hm.</think>ready"), {}, "reasons_by_default"),
        (unless(asks_for_text, "<think>" + "Hm. " * 2_000), {}, "reasons_by_default"),
        (unless(asks_for_text, Answer("ready", usage=False)), {}, "reports no usage"),
        (unless(asks_for_text, Answer("ready", input_tokens=500)), {}, "`framing_tokens`"),
        (Answer(status=404), {}, "no such model"),
    ],
)
def test_each_disagreement_with_the_catalog_is_named(check, answer, entry, advice):
    result = check(answer, "--json", **entry)

    (found,) = only_report(result)["disagreements"]
    assert advice in found
    assert result.exit_code == 1


def test_a_model_that_cannot_stop_reasoning_is_given_room(check):
    def thoughtful(call):
        given = well_behaved(call)
        return replace(given if isinstance(given, Answer) else Answer(given), reasoning=1_500)

    assert only_report(check(thoughtful, "--json", always_reasons=True))["ok"]


def test_a_refused_history_fails_the_tool_call(check):
    result = check(unless(lambda call: call.results, REFUSAL))

    assert result.stdout.splitlines()[1].split()[:4] == ["acme:small", "ok", "ok", "failed"]
    assert "Unsupported parameter." in result.stdout


def test_a_refused_key_costs_one_call_and_is_not_shown(check):
    result = check(Answer(status=401, error_body={"error": {"message": f"Bad key {KEY}."}}))

    assert (result.exit_code, len(check.calls)) == (1, 1)
    assert "check ACME_KEY" in result.stdout
    assert KEY not in result.output


def test_only_the_named_models_are_called(check):
    check(well_behaved, "acme:big", models=[model("acme:small"), model("acme:big")])

    assert {call.model for call in check.calls} == {"big"}


@pytest.mark.parametrize(("args", "advice"), [((), "Export"), (("acme:small",), "set ACME_KEY")])
def test_with_no_key_it_says_what_to_set(check, args, advice):
    result = check(well_behaved, *args, key="")

    assert (result.exit_code, check.calls) == (2, [])
    assert advice in result.stderr
