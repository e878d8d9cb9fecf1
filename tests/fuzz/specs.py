"""Conditions, templates, JSON in replies, signals, YAML, scenarios and overrides."""

import json
import re
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from cerebrum.errors import InputError
from cerebrum.jobs.loader import check_file, load_bundle
from cerebrum.payloads.job import Gate, GateDecision
from cerebrum.plugins.loader import load_plugins
from cerebrum.policy.decisions import DECIDED, decide, read_decision
from cerebrum.settings import bundled_dir
from cerebrum.spec import names
from cerebrum.spec.bundle import Bundle, level_digests
from cerebrum.spec.conditions import evaluator
from cerebrum.spec.json_schema.validator import violations, with_defaults
from cerebrum.spec.outline import flowchart
from cerebrum.spec.overrides import merge
from cerebrum.spec.paths import format_path, parse_path
from cerebrum.spec.problems import errors_in
from cerebrum.spec.replies.extractor import extract_json
from cerebrum.spec.replies.scanner import NoJson
from cerebrum.spec.scenario import LEVEL_KINDS, Edge, Scenario, VerifierUse, walk
from cerebrum.spec.templates import renderer
from cerebrum.spec.templates.environment import SANDBOX
from cerebrum.spec.yaml.reader import read_yaml
from cerebrum.util.text import storable
from cerebrum.util.values import clean, fingerprint
from tests.fuzz.harness import (
    ESCAPES,
    JSON_WORDS,
    YAML_WORDS,
    Harness,
    assert_storable,
    rejected,
    text_of,
)

NAMES = {
    "prompt": "Say <b>{{ 7 * 7 }}</b>",
    "verdict": "PASS",
    "confidence": 0.75,
    "output": {"items": [1, 2.5, "three", None, [True]], "a b": {"c": ""}},
    "inputs": {"topic": "café", "count": 3},
    "levels": {"draft": {"output": "one\ntwo", "verdict": "FAIL", "scores": {"lint": 0}}},
}
GATES = {
    "open": Gate(gate_id="open", prompt="?"),
    "lead": Gate(gate_id="lead", prompt="?", approver_role="lead"),
    "pick": Gate(gate_id="pick", prompt="?", options=["red", "green"]),
}
_OVERRIDABLE = {
    *("model_constraint", "compute", "effort", "max_output_tokens", "max_turns"),
    *("temperature", "top_p"),
    *("max_retries", "max_parallel", "fan_out", "verifiers"),
}
_NOT_JSON = object()


def condition(data):
    text = text_of(data)
    try:
        holds = evaluator.evaluate(text, NAMES)
    except InputError as error:
        assert error.code == "invalid_condition"
        return rejected(error)
    paths = evaluator.paths_read(text)
    assert evaluator.evaluate(text, _names_at(paths)) is holds
    for path in paths:
        assert parse_path(format_path(path)) == path
        assert_storable(format_path(path))
    try:
        assert evaluator.evaluate(f"!({text})", NAMES) is not holds
    except InputError as error:
        assert "limit" in error.message
    return True


def template(data):
    text = text_of(data)
    try:
        rendered = renderer.render(text, NAMES)
        value = renderer.render_value(text, NAMES)
        # An activity gets only the paths that are read. This also checks determinism.
        again = renderer.render(text, _names_at(renderer.paths_read(text)))
    except renderer.TemplateError as error:
        assert 1 <= error.line <= len(text.splitlines()) + 1
        return rejected(error)
    assert rendered == again == storable(rendered)
    assert clean(value) == value
    return True


def reply(data):
    text = text_of(data)
    if (expected := _json(text)) is not _NOT_JSON:
        for wrapped in (text, f"Here it is:\n```json\n{text}\n```\nAnything else?"):
            assert fingerprint(extract_json(wrapped)) == fingerprint(expected)
    try:
        value = extract_json(text)
    except NoJson as error:
        return rejected(error)
    assert clean(value) == value
    if isinstance(value, dict) and value:
        whole = json.dumps(value)
        assert extract_json(f"The answer is {whole}, I think.") == value
        with suppress(NoJson):
            raise AssertionError(f"a reply that was cut off gave {extract_json(whole[:-1])!r}")
    return True


def signal(data):
    """The first line is the signal's name, or empty for the update. Each other is an argument."""
    name, *arguments = text_of(data).split("\n")
    try:
        decision = read_decision(name or None, arguments)
        decided = decide(decision, GATES)
    except InputError as error:
        return rejected(error)
    assert GateDecision.model_validate_json(decision.model_dump_json()) == decision
    assert decided.decision == DECIDED[name or decision.decision]
    assert decided.gate_id == decision.gate_id
    if decided.gate_id == "lead":
        assert decided.decision != "answered"
        assert decision.roles is None or "lead" in decision.roles
    if (decided.gate_id, decided.decision) == ("pick", "answered"):
        assert decided.text in ("red", "green")
    return True


def yaml_file(data):
    document = read_yaml(data, "file")
    if document.problems:
        return rejected(*document.problems)
    assert clean(document.data) == document.data
    if document.data:
        again = read_yaml(json.dumps(document.data, indent=1).encode(), "file")
        long_key = any("not valid YAML" in each.message for each in again.problems)
        assert fingerprint(again.data) == fingerprint(document.data) or (
            long_key and len(data) > 150  # YAML allows a key 1,024 characters, escapes included
        )
    return True


def scenario(data):
    path = Path(_folder().name, "scenario.yaml")
    path.write_bytes(data)
    checked = check_file(path, None)
    for problem in checked.problems:
        assert 1 <= problem.line <= len(Path(problem.file).read_bytes().splitlines()) + 1
    if (bundle := checked.bundle) is None:
        return rejected(*checked.problems)
    assert Bundle.model_validate_json(bundle.model_dump_json()) == bundle
    root = bundle.scenarios[bundle.root].scenario
    assert level_digests(bundle, root.id).keys() == {level.id for level in root.levels}
    assert_storable(flowchart(root))
    for edge in root.edges:
        evaluator.evaluate(edge.when or "true", NAMES)
    if root.inputs is not None:
        with suppress(InputError):
            violations(root.inputs, with_defaults(root.inputs, NAMES["inputs"]))
    return True


def override(data):
    """The file's `id` picks the bundled scenario that it is merged over."""
    document = read_yaml(data, "file")
    named = document.data.get("id") if isinstance(document.data, dict) else None
    base = next((each for each in _bases() if each.id == named), _bases()[0])
    merged = merge(base, document, load_plugins([]))
    # Even an invalid override may change only the overridable keys.
    assert _fixed_parts(merged.scenario) == _fixed_parts(base)
    if errors_in(merged.problems):
        return rejected(*merged.problems)
    assert Scenario.model_validate_json(merged.scenario.model_dump_json()) == merged.scenario
    assert merge(merged.scenario, document, load_plugins([])).scenario == merged.scenario
    return True


def _json(text):
    try:
        return clean(json.loads(text))
    except (ValueError, RecursionError, InputError):
        return _NOT_JSON


def _names_at(paths):
    return {path[0]: NAMES[path[0]] for path in paths if path[0] in NAMES}


def _fixed_parts(scenario):
    return scenario.model_dump(exclude={"budget", "levels"}), [
        (
            level.model_dump(exclude=_OVERRIDABLE),
            [use.model_dump(exclude={"weight", "params"}) for use in level.verifiers],
        )
        for level in walk(scenario.levels)
    ]


@cache
def _folder():
    return tempfile.TemporaryDirectory()


@cache
def _bases():
    ids = sorted(path.stem for path in bundled_dir("scenarios").glob("*.yaml"))
    return [load_bundle(name, None).scenarios[name].scenario for name in ids]


def _bundled(folder, pattern):
    return [path.read_text("utf-8") for path in sorted(bundled_dir(folder).glob(pattern))]


_SCENARIOS = _bundled("scenarios", "*.yaml")
_KEYS = [
    field.alias or name
    for model in (Scenario, Edge, VerifierUse, *LEVEL_KINDS.values())
    for name, field in model.model_fields.items()
]
_EVERY_KIND = """\
id: kinds
version: 1.0.0
inputs:
  $defs: {list: {type: array, items: {type: string, pattern: "^a"}, default: [a]}}
  properties: {topic: {enum: [café, tea]}, rows: {$ref: "#/$defs/list"}}
levels:
  - &first {id: a, output_schema: {type: object, properties: {n: {type: integer}}}}
  - {<<: *first, id: b, retry_from: a, escalate_to: ask, role: "{{ levels.a.output.role }}"}
  - id: each
    kind: aggregator
    for_each: inputs.rows
    fan_out:
      - {id: find, kind: tool, tool: kb_search, args: {query: "{{ item }}"}}
      - {id: sub, kind: scenario, scenario: quick_qa}
  - {id: look, kind: verify, verifiers: [{name: llm_judge, params: {rubric_ref: rigor, of: a}}]}
  - {id: ask, kind: human_approval, options: [x, y], metadata: {approver_role: lead}}
edges:
  - {from: ask, to: a, when: "decision == 'rejected' && levels.a.output.n < 3", max_visits: 2}
  - {from: ask, to: end}
output: {n: 'levels["a"].output.n'}
"""

HARNESSES = {
    "conditions": Harness(
        condition,
        [
            *re.findall(r'when: "(.*?)"', "".join(_SCENARIOS)),
            """!has(output["a b"].c) || len(output.items[-1]) in [1, 'x', null] && .5 <= 1e3""",
        ],
        [*names.CONDITION_NAMES, "&&", "||", "==", ">=", " in ", "has(", "len(", '["', *ESCAPES],
    ),
    "templates": Harness(
        template,
        [
            *_bundled("scenarios", "prompts/code_*.md"),
            "{{ output.items | join(', ') | indent(2) }} {{ '%5s' % inputs.topic.upper() }}",
            "{% for k, v in inputs.items() if v %}{{ loop.index ~ k[1:] * 2 }}{% endfor %}",
            "{% macro m(a=1) %}{{ a ** 2 }}{% endmacro %}{% set n = namespace(x=m()) %}{{ n.x }}",
            "{{ levels.draft.output.split() | map('length') | list }}",
            "{{ prompt }}",
        ],
        [
            *("{{ ", " }}", "{% ", " %}", " if ", " else ", *NAMES, *ESCAPES),
            *(f"|{name}" for name in SANDBOX.filters),
            *(f" is {name}" for name in SANDBOX.tests),
            *(f".{name}(" for name in dir(str) if name[0] != "_"),
            *SANDBOX.globals,
        ],
    ),
    "replies": Harness(
        reply,
        [
            json.dumps(NAMES),
            'See [1] and row["a"].\n```json\n{"verdict": "PASS", "n": [1, 2.5]}\n```\nDone.',
            '<think>{"no": 1}</think> Like {"a": ...}, so:\n{"a": "}"}',
            '```\n[{"a": 1}, {"b":',
        ],
        ["```json\n", "\n```", "<think>", "</think>", *JSON_WORDS],
    ),
    "signals": Harness(
        signal,
        [
            'approve\n{"gate_id": "lead", "by": "ana", "comment": "ok", "roles": ["lead"]}',
            'answer\n{"gate_id": "pick", "text": "red"}',
            '\n{"decision": "reject", "gate_id": "open"}',
            "reject",
        ],
        [
            *(f'"{name}":' for name in GateDecision.model_fields),
            "answer",
            *GATES,
            *JSON_WORDS,
        ],
    ),
    "yaml": Harness(
        yaml_file,
        [_EVERY_KIND, "a: |\n  b\nc:\n\t- 0x1f\n", *_bundled("config", "[bt]*.yaml")],
        YAML_WORDS,
    ),
    "scenarios": Harness(
        scenario,
        [_EVERY_KIND, *_SCENARIOS],
        [*_KEYS, *LEVEL_KINDS, "$ref", "$id", "allOf", "end", "{{ item }}", *YAML_WORDS],
        structured=True,
    ),
    "overrides": Harness(
        override,
        [
            *_SCENARIOS,
            "id: quick_qa\nbudget: {max_cost_usd: 0.01}\n"
            "levels: [{id: answer, compute: free, model_constraint: {allow: ['free:*']}}]",
        ],
        [*_KEYS, "min_score", "max_findings", "allow", "free", *YAML_WORDS],
        structured=True,
    ),
}
