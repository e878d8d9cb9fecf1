"""Each property, with its seed inputs and its fuzzing dictionary."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from cerebrum.payloads.job import GateDecision
from cerebrum.settings import bundled_dir
from cerebrum.spec import names
from cerebrum.spec.scenario import LEVEL_KINDS, Edge, Scenario, VerifierUse
from cerebrum.spec.templates.environment import SANDBOX
from tests.fuzz import properties


class Harness(NamedTuple):
    check: Callable[[bytes], bool]
    seeds: list[str]
    words: list[str]
    structured: bool = False
    """Whether the input is YAML, so that whole values are changed as well as bytes."""


def _bundled(folder, pattern):
    return [path.read_text("utf-8") for path in sorted(bundled_dir(folder).glob(pattern))]


_SCENARIOS = _bundled("scenarios", "*.yaml")
_KEYS = [
    field.alias or name
    for model in (Scenario, Edge, VerifierUse, *LEVEL_KINDS.values())
    for name, field in model.model_fields.items()
]
_ESCAPES = [r"\u0000", r"\ud83d", r"\ude00", r"\"", "\\\\", "1e999", "-0", "\ufeff", "\u2028"]
_JSON = ["null", "true", "NaN", '{"a":', "[[", "]]", *_ESCAPES]
_YAML = ["&a ", "*a", "<<: ", "!!str ", "!!int ", "? ", "|\n", ">-\n", "---\n", "%TAG ! ", *_JSON]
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
        properties.condition,
        [
            *re.findall(r'when: "(.*?)"', "".join(_SCENARIOS)),
            """!has(output["a b"].c) || len(output.items[-1]) in [1, 'x', null] && .5 <= 1e3""",
        ],
        [*names.CONDITION_NAMES, "&&", "||", "==", ">=", " in ", "has(", "len(", '["', *_ESCAPES],
    ),
    "templates": Harness(
        properties.template,
        [
            *_bundled("scenarios", "prompts/code_*.md"),
            "{{ output.items | join(', ') | indent(2) }} {{ '%5s' % inputs.topic.upper() }}",
            "{% for k, v in inputs.items() if v %}{{ loop.index ~ k[1:] * 2 }}{% endfor %}",
            "{% macro m(a=1) %}{{ a ** 2 }}{% endmacro %}{% set n = namespace(x=m()) %}{{ n.x }}",
            "{{ levels.draft.output.split() | map('length') | list }}",
            "{{ prompt }}",
        ],
        [
            *("{{ ", " }}", "{% ", " %}", " if ", " else ", *properties.NAMES, *_ESCAPES),
            *(f"|{name}" for name in SANDBOX.filters),
            *(f" is {name}" for name in SANDBOX.tests),
            *(f".{name}(" for name in dir(str) if name[0] != "_"),
            *SANDBOX.globals,
        ],
    ),
    "replies": Harness(
        properties.reply,
        [
            json.dumps(properties.NAMES),
            'See [1] and row["a"].\n```json\n{"verdict": "PASS", "n": [1, 2.5]}\n```\nDone.',
            '<think>{"no": 1}</think> Like {"a": ...}, so:\n{"a": "}"}',
            '```\n[{"a": 1}, {"b":',
        ],
        ["```json\n", "\n```", "<think>", "</think>", *_JSON],
    ),
    "signals": Harness(
        properties.signal,
        [
            'approve\n{"gate_id": "lead", "by": "ana", "comment": "ok", "roles": ["lead"]}',
            'answer\n{"gate_id": "pick", "text": "red"}',
            '\n{"decision": "reject", "gate_id": "open"}',
            "reject",
        ],
        [
            *(f'"{name}":' for name in GateDecision.model_fields),
            "answer",
            *properties.GATES,
            *_JSON,
        ],
    ),
    "yaml": Harness(
        properties.yaml_file,
        [_EVERY_KIND, "a: |\n  b\nc:\n\t- 0x1f\n", *_bundled("config", "[bt]*.yaml")],
        _YAML,
    ),
    "scenarios": Harness(
        properties.scenario,
        [_EVERY_KIND, *_SCENARIOS],
        [*_KEYS, *LEVEL_KINDS, "$ref", "$id", "allOf", "end", "{{ item }}", *_YAML],
        structured=True,
    ),
    "overrides": Harness(
        properties.override,
        [
            *_SCENARIOS,
            "id: quick_qa\nbudget: {max_cost_usd: 0.01}\n"
            "levels: [{id: answer, compute: free, model_constraint: {allow: ['free:*']}}]",
        ],
        [*_KEYS, "min_score", "max_findings", "allow", "free", *_YAML],
        structured=True,
    ),
}
