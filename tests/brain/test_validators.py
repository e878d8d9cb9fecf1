"""Each bundled validator passes a right result, and fails a wrong one."""

import pytest
import yaml

from cerebrum.plugins.api import Subject
from cerebrum.settings import bundled_dir
from cerebrum.verifiers.assertion import ResultAssertion
from tests.support.brain import Brain

BUNDLED = yaml.safe_load((bundled_dir("config") / "capabilities.yaml").read_text())
ENTRIES = {entry["id"]: entry for entry in BUNDLED["capabilities"] if entry.get("enabled", True)}
ITEM = {"job_id": "a", "count": 5, "statuses": ["failed"], "by": "model", "role": "lead"} | {
    "per": "day",
    "usd": 5,
    "periods": ["day"],
    "kinds": ["facts"],
}
UNCHECKED = {"job_result", "job_cost", "job_calls", "job_files", "job_changes", "show_caps"}
OWN, OTHER = {"job_id": "a"}, {"job_id": "b"}


def field(name, right, wrong, **rest):
    return rest | {name: right}, rest | {name: wrong}


def row(name, right, wrong, **rest):
    return field("rows", [rest | {name: right}], [rest | {name: wrong}])


def cap(usd):
    return {"per": "day", "limit_usd": usd}


RESULTS = {
    "quick_qa": field("answer", 4, " "),
    "parallel_review_demo document_writing team_knowledge": ("Fine.", " \n"),
    "code_build code_build_strict": field("acceptance", {"verdict": "PASS"}, {"verdict": "FAIL"}),
    "security_review": field("report", "Safe.", ""),
    "research_brief": field("sources_used", ["web"], [], brief="Yes [https://example.com]."),
    "recent_jobs": row("status", "failed", "running"),
    "job_status": row("error", {"code": "x"}, None, status="failed"),
    "explain_failure": field("error", {"code": "x"}, None, status="failed", **OWN),
    "job_events": field("rows", [{}], [], **OWN),
    "costs": field("total_usd", 2, 3, rows=[{"cost_usd": 2}]),
    "open_approvals": row("approver_role", "lead", None),
    "approve_gate": field("gate_status", "approved", "open"),
    "reject_gate": field("gate_status", "rejected", "approved"),
    "answer_gate": field("gate_status", "answered", "timed_out"),
    "cancel_job": field("status", "cancelled", "succeeded"),
    "retry_job": field("retry_of", "a", None, **OTHER),
    "fork_job run_scenario run_schedule": field("started", True, False),
    "send_event": field("received", True, False),
    "list_scenarios list_capabilities": field("rows", [{}], []),
    "list_models": field("rows", [{"model": "m"}], [{"model": "m"}] * 2),
    "list_schedules": row("next_run", None, "2030-01-01", paused=True),
    "create_schedule": field("next_run", "2030-01-01", None),
    "pause_schedule": field("paused", True, False),
    "resume_schedule": field("paused", False, True),
    "delete_schedule": field("deleted", True, False),
    "set_cap": field("caps", [cap(5)], [cap(6)]),
    "remove_cap": field("caps", [], [cap(5)]),
    "search_knowledge": row("source", "a.md", ""),
    "list_knowledge": row("kind", "facts", "rules"),
    "add_fact add_rule": field("stored", True, False),
    "forget_fact forget_rule": field("stored", False, True),
}


def passes(name, output):
    names = {"output": output, "item": ITEM, "prompt": "a request"}
    subject = Subject(output, params=ENTRIES[name]["validator"]["params"], _names=lambda: names)
    return ResultAssertion().verify(subject).passed


def test_every_validator_tells_a_right_result_from_a_wrong_one():
    verdicts = {
        name: [passes(name, result) for result in results]
        for names, results in RESULTS.items()
        for name in names.split()
    }

    assert verdicts == {name: [True, False] for name in ENTRIES.keys() - UNCHECKED}
    assert {name for name, entry in ENTRIES.items() if "validator" not in entry} == UNCHECKED


@pytest.mark.parametrize("output", ["Plain text.", {"other": 1}, {"acceptance": None}, [1], None])
def test_an_overridden_scenario_may_give_any_shape(output):
    kinds = ("scenario", "coding", "research")
    names = [name for name, entry in ENTRIES.items() if entry["target"]["kind"] in kinds]

    assert [name for name in names if not passes(name, output)] == []


async def test_a_blank_answer_and_a_brief_with_a_made_up_source_fail_their_jobs(engine):
    flow = engine.write("""levels:
      - {id: made, kind: set, values: {brief: "Yes [https://example.com].", sources_used: []}}""")
    with Brain(engine) as brain:
        blank = await brain.ask(f"qa: {engine.script({'answer': ' '})}")
        target = {"kind": "research", "scenario": flow}
        brain.offer(brief={"target": target, "validator": ENTRIES["research_brief"]["validator"]})
        made_up, given = await brain.ask("brief"), await brain.ask("brief https://example.com")

    assert (blank.code, made_up.code) == ("verifier_failed", "verifier_failed")
    assert "The answer is empty" in blank.message
    assert given.output["reply"]["sources_used"] == []
