import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cerebrum.jobs.loader import check_file
from cerebrum.spec.paths import lookup
from cerebrum.spec.yaml.reader import read_yaml

HEAD = "id: s\nversion: 1.0.0\n"
TYPED = (
    "{id: a, output_schema: {type: object, additionalProperties: false, properties: "
    "{n: {type: integer}, tags: {type: array, items: {type: string}}, mood: {enum: [ok]}}}}"
)
GATE = "{id: a, kind: human_approval}"
EACH = "{id: a, kind: aggregator, for_each: inputs.xs, fan_out: [%s]}"


@pytest.fixture
def check(tmp_path):
    def run(text):
        (tmp_path / "s.yaml").write_text(text)
        return check_file(tmp_path / "s.yaml", None).problems

    return run


def flow(levels, edges=""):
    return f"{HEAD}levels: [{levels}]\nedges: [{edges}]\n"


def when(condition, level=TYPED):
    return flow(level, f'{{from: a, to: end, when: "{condition}"}}')


def test_only_an_llm_level_has_a_role_to_read(check):
    inputs = "inputs: {type: object, properties: {role: {type: string}}}\n"
    levels = "{id: a, prompt: '{{ role }}'}, {id: b, kind: set, values: {x: '{{ role }}'}}"

    assert [each.fix for each in check(flow(levels) + inputs)] == ["Did you mean 'inputs.role'?"]


def test_five_kinds_of_mistake_are_reported_together(check):
    problems = check(
        "id: s\nversion: 1.0\nlevels:\n  - id: draft\n\tprompt: x\n    max_retires: 2\n"
        "  - id: review\n    prompt: a\n    prompt: b\nedges:\n  - {from: draft, to: reveiw}\n"
    )
    assert [(problem.line, problem.fix) for problem in problems] == [
        (2, "Write it like 1.0.0."),
        (5, "Indent with spaces."),
        (6, "Did you mean 'max_retries'?"),
        (9, "Keep this one or the one on line 8."),
        (11, "Did you mean 'review'?"),
    ]


ERRORS = {
    "duplicate level id": flow(EACH % "{id: a}"),
    "reserved": flow("{id: end}"),
    "weight cannot be 1e+308": flow("{id: a, verifiers: [{name: verdict, weight: 1e308}]}"),
    "is not a 'regex'": flow("{id: a, output_schema: {pattern: '(?V0V1)'}}"),
    "unknown level 'b' in 'from'": flow("{id: a}", "{from: b, to: a}"),
    "inside an aggregator. Name": flow(EACH % "{id: c}", "{from: a, to: c}"),
    "comes after": flow("{id: a, retry_from: b}, {id: b}"),
    "in 'escalate_to'": flow("{id: a, escalate_to: z}"),
    "cannot have retry_from": flow(EACH % "{id: c, retry_from: a}"),
    "unreachable": flow("{id: a}, {id: b}", "{from: a, to: end}"),
    "unbounded loop": flow("{id: a}", "{from: a, to: a}"),
    "mean 'max_visits'": flow("{id: a}", "{from: a, to: a, max_vists: 2}"),
    "start with a letter": flow("{id: a}, {id: b c}", "{from: a, to: b c}"),
    "kind: aggregator": flow("{id: a, fan_out: [{id: c}]}, {id: b, prompt: '{{ levels.c }}'}"),
    "mean 'verify'": flow("{id: a, kind: verfy}", "{from: a, to: end, when: scores.x > 1}"),
    "mean 'verdict'": flow("{id: a, verifiers: [{name: verdic}]}"),
    "duplicate verifier id": flow("{id: a, verifiers: [{name: verdict}, {name: verdict}]}"),
    "verifier 'schema'": flow("{id: a, verifiers: [{name: schema}]}"),
    "unknown aggregator": flow(
        "{id: a, kind: aggregator, fan_out: [{id: c}], fan_in: {aggregator: x}}"
    ),
    "mean 'read_file'": flow("{id: a, tools: [readfile, git.log]}"),
    "mean 'quick_qa'": flow("{id: a, kind: scenario, scenario: quickqa}"),
    "unknown prompt_ref": flow("{id: a, prompt_ref: nowhere}"),
    "not a usable JSON Schema": flow("{id: a, output_schema: {type: [{}]}}"),
    "inputs is not a usable": flow("{id: a}") + "inputs: {$ref: 'other.json'}",
    "mean 'architect'": flow("{id: a, role: architec}"),
    "unknown compute": flow("{id: a, compute: mid}"),
    "not a model pattern": flow("{id: a, model_constraint: {allow: [free]}}"),
    "approver_role": flow("{id: a, kind: human_approval, metadata: {approver_role: [x]}}"),
    "also has all_may_fail": flow(
        "{id: a, kind: aggregator, fan_out: [{id: b}], fan_in: {require: all, all_may_fail: true}}"
    ),
    "Write ==": when("verdict = 'PASS'"),
    "mean 'confidence'": when("confidance > 1"),
    "put it in quotes": when("verdict == PASS"),
    "mean 'tags'": when("has(output.tag)"),
    "output.n (number) with 'x'": when("output.n == 'x'"),
    "with output.tags (array)": when("1 in output.tags"),
    "with no length": when("len(output.n) > 1"),
    "not true or false": when("!confidence"),
    "in scores": when("scores.judge > 0"),
    "in budget": when("budget.money > 0"),
    "inputs.n (string)": when("inputs.n > 1") + "inputs: {properties: {n: {type: string}}}",
    "mean 'approved'": when("decision in ['approve']", GATE),
    "Bad template": flow("{id: a, system: '{% if %}'}"),
    "mean 'prompt'": flow("{id: a, kind: tool, tool: read_file, args: {p: ['{{ promt }}']}}"),
    "mean 'output'": flow("{id: a, prompt: '{{ levels.a.outptu }}'}"),
    "under a for_each": flow("{id: a, prompt: '{{ item }}'}"),
    "once for each item": flow(EACH % "{id: c}") + "output: {x: levels.c.output}",
    "is not a path": flow("{id: a}") + "output: '{{ output }}'",
    "needs a list": flow(EACH % "{id: c}") + "inputs: {properties: {xs: {type: string}}}",
}
WARNINGS = {
    "nothing checks or requires": when("verdict == 'PASS'"),
    "runs on into its sibling 'c'": flow(
        "{id: a}, {id: b}, {id: c}", "{from: a, to: b, when: score > 0}, {from: a, to: c}"
    ),
    "has no condition": flow("{id: a}", "{from: a, to: end}, {from: a, to: fail, when: score > 0}"),
    "always false": when("1 > 2"),
    "can never be 'bad'": when("output.mood == 'bad'"),
    "unknown name 'm'": flow(TYPED + ", {id: b, prompt: '{{ levels.a.output.m | default(1) }}'}"),
}
FULL = f"""{HEAD}inputs: {{type: object}}
budget: {{max_cost_usd: 1e-3, max_tokens: 1e5}}
levels:
  - id: on
    prompt: '{{"a": {{"b": 1}}}} {{% for k, v in inputs.items() %}}{{{{ k }}}}{{% endfor %}}'
    model_constraint: {{allow: ["*", "paid:*", "ollama:llama3:8b"]}}
    verifiers: [{{name: schema, id: shape, params: {{schema: {{type: object}}}}}}]
    escalate_to: rescue
  - id: no
    kind: aggregator
    for_each: levels.on.output.groups
    fan_out:
      - id: inner
        kind: aggregator
        for_each: item.members
        fan_out: [{{id: leaf, role: "{{{{ item.role }}}}", prompt: "{{{{ output }}}}"}}]
  - {{id: check-it, kind: verify, verifiers: [{{name: verdict}}], retry_from: on}}
  - {{id: gate, kind: human_approval, prompt: "{{{{ levels['check-it'].output.verdict.status }}}}"}}
  - {{id: rescue, kind: scenario, scenario: quick_qa, inputs: {{a: "{{{{ feedback }}}}"}}}}
edges:
  - {{from: on, to: no, when: "output.any.thing > 1 && scores.shape >= 0.5 && inputs.x != null"}}
  - {{from: gate, to: end}}
  - {{from: gate, to: on, when: "decision == 'rejected'", max_visits: 2}}
output: {{all: levels.no.output, by: levels.gate.output.by}}
"""


@pytest.mark.parametrize("words", [*ERRORS, *WARNINGS])
def test_one_mistake_gives_one_problem(check, words):
    (problem,) = check((ERRORS | WARNINGS)[words])
    assert words in str(problem)
    assert problem.severity == ("error" if words in ERRORS else "warning")


def test_nothing_that_the_format_allows_is_refused(check):
    assert check(FULL) == []


def test_a_template_problem_has_the_line_inside_its_block(check):
    (problem,) = check(f"{HEAD}levels:\n- id: a\n  prompt: |\n    nope\n    {{{{ nope }}}}\n")
    assert problem.line == 7


def places(value, place=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*place, key)
            yield from places(value[key], (*place, key))


DATA = read_yaml(FULL.encode(), "f").data
JUNK = [None, -1, "", "x y", "gate", "end", [], [[]], {}, {"id": 1}, {"kind": {}}, True]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(list(places(DATA))), st.sampled_from(JUNK))
def test_no_damage_crashes_the_checks_or_hides_another_mistake(tmp_path_factory, place, junk):
    data = copy.deepcopy(DATA)
    lookup(data, place[:-1])[place[-1]] = junk
    data["regression_thresholds"] = {"rubric_score": 2}
    path = tmp_path_factory.getbasetemp() / "damaged" / "s.yaml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(data, indent=1))
    report = "\n".join(map(str, check_file(path, None).problems))
    assert "rubric_score" in report
    assert "_unknown_" not in report
