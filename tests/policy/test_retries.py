"""The retry rules, driven as the interpreter drives them, over random scenarios and failures."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cerebrum.errors import CerebrumError
from cerebrum.payloads.state.job import JobProgress
from cerebrum.payloads.state.levels import AttemptCounters, LevelRecord, VerifierReport
from cerebrum.policy import verdicts
from cerebrum.policy.retries import next_action, output_failure, verifier_failures
from cerebrum.policy.transitions import Transitions
from cerebrum.spec.scenario import END, LlmLevel, Scenario

seeded = settings(derandomize=True, max_examples=300, deadline=None)
ON_FAIL = ["retry", "escalate", "continue", "abort"]
statuses = st.sampled_from(["pass", "fail", "error"])


def level(**fields):
    verifiers = [{"name": "x"}, {"name": "y"}]
    return LlmLevel.model_validate({"id": "a", "verifiers": verifiers} | fields)


def answer(subject, counters, **status):
    reports = {key: VerifierReport(status=value) for key, value in status.items()}
    failures = verifier_failures(subject, reports)
    return next_action(subject, failures, counters).action if failures else "pass"


@pytest.mark.parametrize("max_retries", range(4))
def test_a_conflict_is_retried_escalated_retried_and_exhausted(max_retries):
    subject, counters = level(max_retries=max_retries, escalate_to="b"), AttemptCounters()
    retries = ["retry"] * max_retries

    actions = [answer(subject, counters, x="fail") for _ in range(2 * max_retries + 2)]

    assert actions == [*retries, "escalate", *retries, "exhausted"]


def test_each_verifier_has_its_own_count():
    subject, counters = level(max_retries=1), AttemptCounters()

    actions = [answer(subject, counters, **{key: "fail"}) for key in "xyx"]

    assert actions == ["retry", "retry", "exhausted"]


def test_failed_models_are_not_retried_but_may_escalate():
    def action(subject):
        return next_action(
            subject, [output_failure(subject, "models_failed", "")], AttemptCounters()
        ).action

    assert (action(level()), action(level(escalate_to="b"))) == ("stop", "escalate")


@seeded
@given(st.lists(st.tuples(statuses, st.sampled_from([None, *ON_FAIL])), min_size=1), st.data())
def test_nothing_unverified_passes_and_a_verifier_error_is_not_retried(checks, data):
    uses = [{"name": f"v{n}", "on_fail": on_fail} for n, (_, on_fail) in enumerate(checks[:20])]
    subject = level(verifiers=uses, on_fail=data.draw(st.sampled_from(ON_FAIL)), escalate_to="b")
    status = {f"v{n}": found for n, (found, _) in enumerate(checks[:20])}
    reports = {key: VerifierReport(status=found) for key, found in status.items()}
    hard_fail = any(found == "fail" and on != "continue" for found, on in checks[:20])

    passes = verdicts.verdict(subject.verifiers, reports, "PASS") == "PASS"

    assert passes == (not hard_fail and "error" not in status.values())
    assert passes == (answer(subject, AttemptCounters(), **status) == "pass")
    assert hard_fail or answer(subject, AttemptCounters(), **status) not in ("retry", "escalate")


@st.composite
def scenarios(draw):
    ids = [f"l{n}" for n in range(draw(st.integers(1, 4)))]
    levels = [
        {
            "id": level_id,
            "kind": draw(st.sampled_from(["llm", "verify"])),
            "verifiers": [{"name": "x", "kind": draw(st.sampled_from(["intra", "inter"]))}],
            "on_fail": draw(st.sampled_from(["retry", "retry", "escalate", "continue"])),
            "max_retries": draw(st.integers(0, 3)),
            "retry_from": draw(st.sampled_from([None, *ids[: at + 1]])),
            "escalate_to": draw(st.sampled_from([None, *ids])),
        }
        for at, level_id in enumerate(ids)
    ]
    edges = []
    if draw(st.booleans()):
        back = {"from": ids[-1], "to": draw(st.sampled_from(ids)), "max_visits": 2}
        edges = [back, {"from": ids[-1], "to": END}]
    return Scenario.model_validate(
        {"id": "s", "version": "1.0.0", "levels": levels, "edges": edges}
    )


@seeded
@given(scenarios(), st.randoms(use_true_random=False), st.sampled_from([0.3, 0.7, 1.0]))
def test_every_job_ends_and_no_conflict_exceeds_its_limits(scenario, random, failure_rate):
    progress = JobProgress()
    transitions = Transitions(scenario, progress)
    transitions.enter("l0")
    retries, escalations, steps = Counter(), Counter(), 0
    while progress.current != END:
        steps += 1
        assert steps < 5_000
        current, counters = transitions.level, progress.tallies[progress.current]
        counters.attempts += 1
        progress.records[current.id] = LevelRecord(id=current.id, verdict="", attempts=0, visits=0)
        failed = random.random() < failure_rate
        failures = verifier_failures(
            current, {"x": VerifierReport(status="fail")} if failed else {}
        )
        response = next_action(current, failures, counters) if failures else None
        if response is None or response.action == "continue":
            transitions.leave(next(iter(transitions.open_edges(rejected=False)), None))
        elif response.action == "retry":
            stretch = (current.id, counters.visits, escalations[current.id])
            retries[stretch] += 1
            assert retries[stretch] <= current.max_retries
            transitions.jump(transitions.retry_target(response.failure), "", is_retry=True)
        elif response.action == "escalate":
            escalations[current.id] += 1
            assert escalations[current.id] == 1
            transitions.jump(current.escalate_to, "", is_retry=False)
        else:
            assert response.action == "exhausted"
            assert current.escalate_to is None or escalations[current.id] == 1
            break
    assert progress.edge_uses.get(0, 0) <= 2


def test_an_edge_to_fail_names_its_condition():
    edge = {"from": "a", "to": "fail", "when": "score < 1"}
    scenario = {"id": "s", "version": "1.0.0", "levels": [{"id": "a"}], "edges": [edge]}
    transitions = Transitions(Scenario.model_validate(scenario), JobProgress(current="a"))

    with pytest.raises(CerebrumError, match="score < 1") as raised:
        transitions.leave(transitions.open_edges(rejected=False)[0])

    assert raised.value.code == "edge_to_fail"
