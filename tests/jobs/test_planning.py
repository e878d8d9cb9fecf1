import pytest

from cerebrum.jobs.loader import load_bundle
from cerebrum.jobs.planning import compile_plan
from cerebrum.llm.config import load_config
from cerebrum.payloads.job import JobInput
from cerebrum.settings import bundled_dir

PLUGINS = """
from cerebrum import Verifier, register_verifier

class Runs(Verifier):
    name, runs_code = "runs", True

    def verify(self, subject):
        return True

@register_verifier("reads")
def reads(subject):
    return True
"""


@pytest.mark.parametrize(("verifier", "needs"), [("runs", True), ("test", True), ("reads", False)])
def test_a_verifier_that_runs_code_gets_a_workspace_even_from_a_sub_job(tmp_path, verifier, needs):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins" / "checks.py").write_text(PLUGINS)
    levels = {
        "inner": f"[{{id: a}}, {{id: b, kind: verify, verifiers: [{{name: {verifier}}}]}}]",
        "outer": "[{id: a, kind: scenario, scenario: inner}]",
    }
    for name, text in levels.items():
        (tmp_path / f"{name}.yaml").write_text(f"id: {name}\nversion: 1.0.0\nlevels: {text}")
    config, env = load_config(bundled_dir("config")), {"OPENAI_API_KEY": "key"}

    plan = compile_plan(load_bundle("outer", tmp_path), JobInput(prompt="hi"), config, env)

    assert [planned.needs_workspace for planned in plan.scenarios.values()] == [needs, needs]


def test_an_edit_that_keeps_the_checksum_is_planned_at_once(tmp_path):
    (tmp_path / "prompts").mkdir()
    (tmp_path / "s.yaml").write_text("id: s\nversion: 1.0.0\nlevels: [{id: a, prompt_ref: ask}]")
    config, env = load_config(bundled_dir("config")), {"OPENAI_API_KEY": "key"}

    def plan_with(text):
        (tmp_path / "prompts" / "ask.md").write_text(text)
        bundle = load_bundle("s", tmp_path)
        return compile_plan(bundle, JobInput(prompt="hi"), config, env).scenarios["s"]

    before, after = plan_with("One"), plan_with("Two")

    assert before.checksum == after.checksum
    assert (before.wordings["a"].template, after.wordings["a"].template) == ("One\n", "Two\n")
    assert before.digests != after.digests
