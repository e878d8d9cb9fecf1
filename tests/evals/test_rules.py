"""Reading, matching, comparing and reporting, with no service."""

import json
import shutil
import subprocess
from importlib import metadata
from unittest.mock import Mock
from xml.etree import ElementTree

import pytest
import yaml
from click.testing import CliRunner

from cerebrum.cli import github_workflow
from cerebrum.cli.main import main
from cerebrum.evals import cases, fixture, reports
from cerebrum.evals.comparison import EvalResult, compare
from cerebrum.evals.replay.matcher import RequestMatcher, outputs_match
from cerebrum.evals.replay.player import Player
from cerebrum.settings import bundled_dir
from cerebrum.spec.bundle import Bundle
from cerebrum.spec.scenario import RegressionThresholds

BUNDLED = bundled_dir("scenarios")
GOOD = BUNDLED / "quick_qa" / "golden" / "answers.json"


@pytest.fixture
def evaluate(tmp_path):
    shutil.copy(BUNDLED / "quick_qa.yaml", tmp_path)
    args, env = ["eval", str(tmp_path / "quick_qa.yaml")], {"CEREBRUM_HOME": str(tmp_path / "home")}
    return lambda *more: CliRunner().invoke(main, [*args, *more], env=env)


def result(**fields):
    return EvalResult(scenario="s", fixture="f", file="f.json", source="scripted", **fields)


def test_every_bundled_scenario_has_fixtures_with_a_failure_among_them():
    found = cases.find([f"{BUNDLED}/"], None)
    assert not found.skipped and not found.lacking
    for name in {case.bundle.root for case in found.cases}:
        own = [case.fixture.expected for case in found.cases if case.bundle.root == name]
        assert len(own) >= 2
        assert any(e.error or "FAIL" in e.verdicts.values() for e in own), name


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:200], "it is not JSON"),
        (lambda text: "[]", "a `format` number"),
        (lambda text: text.replace('"format": 1', '"format": 3'), "format 3, which is newer"),
        (lambda text: text.replace('"expected"', '"expectd"'), "`expected` is missing"),
        (lambda text: text.replace(": 1.0\n", ": NaN\n"), "verifier_scores.answer/schema"),
    ],
)
def test_a_bad_fixture_is_named_with_its_cause(evaluate, tmp_path, change, cause):
    path = tmp_path / "quick_qa" / "golden" / "bad.json"
    path.parent.mkdir(parents=True)
    path.write_text(change(GOOD.read_text()))

    done = evaluate()
    assert done.exit_code == 2 and str(path) in done.stderr and cause in done.stderr


def test_no_fixtures_is_not_a_pass(evaluate):
    done = evaluate("--json")
    assert done.exit_code == 1 and json.loads(done.stdout)["passed"] is False


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_fixture_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "f.json").write_text(GOOD.read_text(), encoding, newline="\r\n")
    assert fixture.load(tmp_path / "f.json") == fixture.load(GOOD)


@pytest.mark.parametrize(
    ("recorded", "now", "same"),
    [
        ("1 failed in 0.12s", "1 failed in 3.40s", True),
        ("/tmp/tmpab12/x.py at 0x7f00aa11", "/tmp/tmp_zz9/x.py at 0x7f99bb22", True),
        ("2026-01-02T03:04:05Z 3fa9c1d", "2027-11-12T13:14:15.5Z 9bb01ee", True),
        ("1 failed in 0.12s", "2 failed in 0.12s", False),
        ("/tmp/a/x.py", "/tmp/a/y.py", False),
        ("Wait 5s", "Wait 10s", False),
        ("Allow 5 seconds", "Allow 20 seconds", False),
        ("Fri Dec 25 16:09:58 UTC", "Mon Jan  4 01:00:00 UTC", True),
        ("By 2026-01-01", "By 2027-01-01", False),
        ("a b", "a  b", False),
    ],
)
def test_only_volatile_text_outside_prompts_and_replies_may_vary(recorded, now, same):
    matcher = RequestMatcher({"prompts": ["Wait 10s", "By 2027-01-01"]})
    assert (matcher.difference({"prompt": recorded}, {"prompt": now}) is None) == same


@pytest.mark.parametrize(
    ("now", "alike"),
    [
        ("Exit status 1\n= took 12.5s, pid 7 =\nFAILED a", True),
        ("Exit status 2\nFAILED a\n== took 1.5s, pid 41 ==", False),
        ("Exit status 1\nFAILED b\n== took 1.5s, pid 41 ==", False),
    ],
)
def test_a_commands_exit_and_output_must_match(now, alike):
    assert outputs_match("Exit status 1\nFAILED a\n== took 1.5s, pid 41 ==", now) == alike


async def test_a_date_that_a_prompt_builder_spells_out_may_not_vary(tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins" / "words.py").write_text('DUE = "By 2027-01-01"')
    old = fixture.load(GOOD)
    old.cassette.tools["t"] = fixture.RecordedTool(name="say", arguments="By 2026-01-01")
    player = Player(old, Bundle(root="s", scenarios={}, folders=[str(tmp_path)]), "carry_over")

    assert (await player.result("t", "say", "By 2027-01-01")).carried_over
    assert not (await player.result("t", "say", "By 2028-01-01")).carried_over


@pytest.mark.parametrize(
    ("url", "default"),
    [
        ("https://me:token@example.org/a/b.git", " || 'git+https://example.org/a/b.git@c0ffee'"),
        ("file:///src/b", ""),
        ("https://example.org/a'b", ""),
    ],
)
def test_a_users_workflow_never_installs_by_name(tmp_path, monkeypatch, url, default):
    noted = json.dumps({"url": url, "vcs_info": {"vcs": "git", "commit_id": "c0ffee"}})
    monkeypatch.setattr(metadata, "distribution", lambda _: Mock(read_text=lambda _: noted))
    _, content = github_workflow.render_workflow(tmp_path, github_workflow.installed_from())

    install = yaml.safe_load(content)["jobs"]["replay"]["steps"][2]
    assert install["env"] == {"PACKAGE": "${{ vars.CEREBRUM_PACKAGE" + default + " }}"}
    done = subprocess.run(["/bin/sh", "-c", install["run"]], env={}, capture_output=True, text=True)
    assert done.returncode == 1 and "CEREBRUM_PACKAGE" in done.stdout


def test_a_change_at_the_end_of_a_long_line_is_shown():
    difference = RequestMatcher([]).difference({"p": "x " * 900 + "old"}, {"p": "x " * 900 + "new"})
    assert "old\n" in difference and difference.endswith("new")


@pytest.mark.parametrize(("score", "passed"), [(0.9, True), (0.75, True), (0.74, False)])
def test_a_rubric_score_may_drop_by_its_threshold(score, passed):
    old, judged = fixture.load(GOOD).expected, result()
    old.rubric_scores = {"a/judge": 0.8}
    new = old.model_copy(update={"rubric_scores": {"a/judge": score}})

    compare(judged, old, new, RegressionThresholds(), live=False)
    assert judged.passed == passed


@pytest.mark.parametrize("live", [True, False])
def test_a_retry_that_is_no_longer_needed_passes_only_live(live):
    retried, judged = fixture.load(GOOD.with_stem("retries_a_bad_reply")).expected, result()

    compare(judged, retried, fixture.load(GOOD).expected, RegressionThresholds(), live=live)
    assert judged.passed == live


def test_a_models_text_stays_text_in_reports():
    failed = result(problems=["changed:\n```\n@all <b>&\x1b[31m"])

    assert "@all <b>&" in ElementTree.fromstring(reports.junit([failed])).find(".//failure").text
    assert "````diff\nchanged:\n```\n@all <b>&\\x1b[31m\n````" in reports.markdown([failed])
