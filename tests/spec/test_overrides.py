"""What a tenant's override may change, and how it merges."""

import pytest

from cerebrum.errors import InputError
from cerebrum.jobs import tenants
from cerebrum.jobs.loader import load_bundle_file
from cerebrum.spec.bundle import Bundle
from cerebrum.spec.scenario import walk

PLUGIN = """
from cerebrum import Verifier
class Judge(Verifier):
    name = "judge"
    def check_params(self, params):
        return ["min_score is at most 1"] if params.get("min_score", 0) > 1 else []
    def verify(self, subject): return True
"""
BASE = """\
id: flow
version: 1.0.0
budget: {max_cost_usd: 1, max_tokens: 5000}
levels:
  - id: draft
    model_constraint: {allow: ["paid:*"], min_strength: 10}
    verifiers:
      - {name: judge, params: {min_score: 0.7, command: make, max_mode: fast}}
      - {name: judge, id: soft, on_fail: continue}
  - {id: fan, kind: aggregator, fan_out: [{id: left}, {id: right, verifiers: [{name: judge}]}]}
  - {id: gate, kind: human_approval, timeout_s: 60, metadata: {approver_role: lead}}
"""


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flow")
    (folder / "plugins").mkdir()
    (folder / "plugins" / "judge.py").write_text(PLUGIN)
    (folder / "flow.yaml").write_text(BASE)
    return load_bundle_file(folder / "flow.yaml", None)


def apply(bundle, text):
    return tenants.apply_overrides(bundle, "acme", {"flow": text})


def levels(bundle):
    return {level.id: level for level in walk(bundle.scenarios["flow"].scenario.levels)}


def test_mappings_merge_by_key_and_levels_and_verifiers_by_id(bundle):
    merged = apply(
        bundle,
        """
        budget: {max_cost_usd: 9}
        levels:
          - {id: left, effort: high}
          - {id: fan, fan_out: [{id: right, max_output_tokens: 7}]}
          - id: draft
            model_constraint: {allow: ["free:*"]}
            verifiers: [{id: soft, weight: 3}, {name: judge, params: {min_score: 0.9}}]
        """,
    )

    loaded, found = merged.scenarios["flow"], levels(merged)
    assert (loaded.scenario.budget.max_cost_usd, loaded.scenario.budget.max_tokens) == (9, 5000)
    assert list(found) == ["draft", "fan", "left", "right", "gate"]
    assert (found["left"].effort, found["right"].max_output_tokens) == ("high", 7)
    constraint, (hard, soft) = found["draft"].model_constraint, found["draft"].verifiers
    assert (constraint.allow, constraint.min_strength) == (["free:*"], 10)
    assert hard.params == {"min_score": 0.9, "command": "make", "max_mode": "fast"}
    assert (hard.weight, soft.weight, soft.on_fail) == (1, 3, "continue")
    assert loaded.effective_checksum != loaded.checksum == bundle.scenarios["flow"].checksum
    assert levels(bundle)["draft"].verifiers[0].params["min_score"] == 0.7


@pytest.mark.parametrize("text", ["", "{}", BASE, "levels: [{id: draft, max_retries: 3}]"])
def test_an_override_that_changes_nothing_keeps_the_checksum(bundle, text):
    loaded = apply(bundle, text).scenarios["flow"]

    assert loaded.effective_checksum == loaded.checksum


@pytest.mark.parametrize(("change", "asks"), [("max_parallel: 2", False), ("max_retries: 3", True)])
def test_a_fan_out_is_retried_only_if_the_override_asks(bundle, change, asks):
    merged = apply(bundle, f"levels: [{{id: fan, {change}}}]")

    assert (
        levels(Bundle.model_validate_json(merged.model_dump_json()))["fan"].asks_for_retries is asks
    )


def test_a_merge_is_reused_until_the_override_changes(bundle):
    one, again, other = (
        apply(bundle, f"budget: {{max_tokens: {n}}}").scenarios["flow"] for n in (1, 1, 2)
    )

    assert one is again and one.effective_checksum != other.effective_checksum


def level(name, change, key):
    return f"levels: [{{id: {name}, {change}}}]", f"levels.{name}.{key}"


def verifier(name, change, key):
    return level("draft", f"verifiers: [{{id: {name}, {change}}}]", f"verifiers.{name}.{key}")


def keyed(make, name, *changes):
    return [make(name, change, change.partition(":")[0]) for change in changes]


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("[1]", "the override"),
        ("id: other", "id"),
        ("edges: [{from: draft, to: end}]", "edges"),
        ("budget: null", "budget"),
        ("budget: {max_cost_usd: -1}", "budget.max_cost_usd"),
        ("budget: {max_cost: 1}", "budget.max_cost"),
        ("levels: []", "levels"),
        ("levels: {draft: {}}", "levels"),
        ("levels: [null]", "levels[0]"),
        ("levels: [{id: new}]", "levels.new"),
        ("levels: [{id: left}, {id: fan, fan_out: [{id: left}]}]", "levels.fan.fan_out.left"),
        *keyed(level, "draft", "prompt: x", "tools: [run_command]", "network: true", "mode: race"),
        *keyed(level, "draft", "on_fail: continue", "verifiers: []", "verifiers: null"),
        *keyed(level, "draft", "max_retries: 4", "compute: '{{ prompt }}'", "output_schema: {}"),
        *keyed(level, "gate", "on_timeout: approve", "timeout_s: 1", "timeout_s: null"),
        *keyed(level, "gate", "kind: llm", "metadata: {}", "options: [a]", "max_retries: 0"),
        *keyed(verifier, "judge", "on_fail: continue", "name: verdict", "optional: true"),
        *keyed(verifier, "soft", "weight: 0", "weight: -1", "params: null"),
        level("right", "verifiers: [{name: judge, weight: 0}]", "verifiers"),
        level("draft", "verifiers: [{name: schema}]", "verifiers.schema"),
        level("draft", "model_constraint: {allow: [1]}", "model_constraint.allow[0]"),
        verifier("judge", "params: {min_score: 2}", "params"),
        *(
            verifier("judge", f"params: {{{change}}}", f"params.{change.partition(':')[0]}")
            for change in ("command: x", "accept: 1", "max_mode: 1", "min_score: 0", "min_score: ~")
        ),
    ],
)
def test_anything_else_is_refused_by_its_path(bundle, text, path):
    with pytest.raises(InputError) as refused:
        apply(bundle, text)

    assert f"override:1: {path} " in refused.value.message


def test_a_judges_model_constraint_merges_like_a_levels(tmp_path):
    judge = "{name: llm_judge, params: {rubric_ref: rigor, model_constraint: {min_strength: 10}}}"
    file = tmp_path / "flow.yaml"
    file.write_text(f"id: flow\nversion: 1.0.0\nlevels: [{{id: draft, verifiers: [{judge}]}}]")
    base = load_bundle_file(file, None)

    def tuned(params):
        return apply(base, verifier("llm_judge", f"params: {{{params}}}", "")[0])

    params = levels(tuned("model_constraint: {allow: ['a:*']}"))["draft"].verifiers[0].params
    assert params["model_constraint"] == {"allow": ["a:*"], "min_strength": 10}
    same = tuned("model_constraint: {fallback: []}").scenarios["flow"]
    assert same.effective_checksum == same.checksum
    for bad in ("model_constraint: {alow: []}", "model_constraint: null", "rubric_ref: fact_check"):
        with pytest.raises(InputError, match=f"params.{bad.partition(':')[0]}"):
            tuned(bad)
