import copy

import pytest

from cerebrum import limits
from cerebrum.spec.templates.renderer import TemplateError, paths_read, render, render_value

NAMES = {
    "prompt": "{{ 7*7 }}",
    "item": "outer",
    "inputs": {"items": [1, 2], "pop": "fizz", "who": "draft", "rows": [{"n": 2}, {"n": 1}]},
    "levels": {
        "draft": {"output": {"z": "<é>", "a": None, "ok": True}},
        "my-level": {"output": "words"},
    },
}
RENDERED = [
    ('{"a": {"b": 1}} {{ prompt }}\n\n', '{"a": {"b": 1}} {{ 7*7 }}\n\n'),
    ('{"a": {"b": {{ inputs.items[0] }}}}', '{"a": {"b": 1}}'),
    ("{{ levels.draft.output }}", '{"z": "<é>", "a": null, "ok": true}'),
    ("{{ levels.draft.output | tojson }}", '{"z": "<é>", "a": null, "ok": true}'),
    ("{{ inputs.items | tojson(indent=1) }}", "[\n 1,\n 2\n]"),
    ("{{ 'x' ~ true ~ [none] }} {{ inputs.rows | join(';') }}", 'xtrue[null] {"n": 2};{"n": 1}'),
    ("{{ inputs.rows | join(',', attribute='n') }} {{ true | string }}", "2,1 true"),
    ("{{ inputs.items }} {{ inputs.pop }} {{ inputs.keys is defined }}", "[1, 2] fizz false"),
    ("{% for id, level in levels.items() %}{{ id }} {% endfor %}", "draft my-level "),
    ("{{ levels.keys() }} {{ inputs.get('gone', 3) }}", '["draft", "my-level"] 3'),
    ("{{ levels.x is defined }} {{ levels.x.output.y is defined }}", "false false"),
    ("{{ levels.x.output[0].y | default('none') }} {{ gone.y or 'no' }}", "none no"),
    ("{% if feedback %}again{% endif %}{{ 'x' if levels.x.verdict == 'PASS' }}", ""),
    ('{{ levels["my-level"].output[:4] }} {{ levels[inputs.who].output.z }}', "word <é>"),
    ("{{ inputs.rows | sort(attribute='n') | map(attribute='n') }}", "[1, 2]"),
    ("{{ inputs.rows | selectattr('n', 'gt', 1) | sum(attribute='n') }}", "2"),
    ("{% for g in inputs.rows | groupby('n') %}{{ g.grouper }}{% endfor %}", "12"),
    ("{{ '%03d' % 7 }} {{ '{:>3}'.format('a') }} {{ '%s' | format(2 ** 3) }}", "007   a 8"),
    ("{{ '-'.join(['a', 'b']).replace('-', '+') }}{{ 'a' | center(width=3) }}", "a+b a "),
    ("{{ 'a\nb' | indent(1) }} {{ 'c d' | wordwrap(1) }} {{ 1.26 | round(1) }}", "a\n b c\nd 1.3"),
    (
        "{% for item in inputs.items %}{{ item }}/{{ loop.length }} {% endfor %}{{ item }}",
        "1/2 2/2 outer",
    ),
    ("{% for item in [] %}{% else %}{{ item }}{% endfor %}", "outer"),
    ("{% for n in range(4) if n is odd %}{{ loop.cycle('a', 'b') }}{{ n }}{% endfor %}", "a1b3"),
    ("{% if false %}{% set item = 1 %}{% endif %}{{ item }}", "outer"),
    ("{% set item = item | upper %}{{ item }}", "OUTER"),
    ("{% set x %}{{ item }}!{% endset %}{{ x }}", "outer!"),
    ("{% with item = 1, other = item %}{{ other }}{% endwith %}{{ item }}", "outerouter"),
    ("{% filter replace('a', item) %}{% set item = 'x' %}a{% endfilter %}{{ item }}", "xouter"),
    (
        "{% macro m(a=item) %}{{ a }}{{ caller() }}{% endmacro %}"
        "{% call m() %}{{ inputs.who }}{% endcall %}",
        "outerdraft",
    ),
    (
        "{% set ns = namespace(all=[]) %}{% for n in range(3000) %}"
        "{% set ns.all = ns.all + [{'n': n}] %}{% endfor %}{{ ns.all | length }}",
        "3000",
    ),
]


def only(value, paths):
    """Return what an activity would be sent: the values at these paths, and nothing else."""
    if not isinstance(value, dict) or () in paths:
        return value
    keys = {path[0] for path in paths} & value.keys()
    return {key: only(value[key], {path[1:] for path in paths if path[0] == key}) for key in keys}


def failure(source):
    with pytest.raises(TemplateError) as caught:
        render(source, NAMES)
    return caught.value


@pytest.mark.parametrize(("source", "text"), RENDERED)
def test_a_template_renders_the_same_from_only_what_it_reads(source, text):
    assert render(source, NAMES) == text
    assert render(source, only(NAMES, paths_read(source))) == text


@pytest.mark.parametrize(
    ("source", "paths"),
    [
        ("plain", []),
        ("{{ levels.draft['output'].rows[0] }}", [("levels", "draft", "output", "rows", 0)]),
        ("{{ levels[inputs.who].output }}", [("levels",), ("inputs", "who")]),
        ("{% for k, v in levels.items() %}{{ v.output ~ loop.index }}{% endfor %}", [("levels",)]),
        ("{% set a = inputs.a %}{{ a.b }}{{ range(3) }}", [("inputs", "a")]),
        ("{% if a %}{% set b = 1 %}{% else %}{% set b = 2 %}{% endif %}{{ b }}", [("a",)]),
        ("{% macro a() %}{{ b(c) }}{% endmacro %}{% macro b(d) %}{% endmacro %}", [("c",)]),
        ("{{ (a | first).b[c.d:] }}", [("a",), ("c", "d")]),
    ],
)
def test_reads_gives_the_longest_static_paths(source, paths):
    assert paths_read(source) == frozenset(paths)


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ("{{ a b }}", "raw"),
        ("{% if a %}{{ a | uper }}{% endif %}", "did you mean `upper`"),
        ("{{ a is defind }}", "did you mean `defined`"),
        ("{{ a | random }}", "no filter named `random`"),
        ("{% include 'a' %}", "include"),
        ("{% import 'a' as a %}", "import"),
        ("{% extends 'a' %}", "extends"),
        ("{{ levels.my-level.output }}", 'levels["my-level"]'),
        ("{{ levels.step-2b }}", 'levels["step-2b"]'),
    ],
)
def test_a_bad_template_is_refused_before_it_runs(tag, expected):
    with pytest.raises(TemplateError) as caught:
        paths_read(f"first\n{tag}")
    assert (caught.value.code, caught.value.line) == ("template_error", 2)
    assert expected in caught.value.message


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("levels.draft.output.reply", '`levels.draft.output` has no "reply", only z, a, ok'),
        ("levels.gone.output.reply", "`levels.gone.output.reply` is undefined: `levels` has no"),
        ('levels["my-level"].output.reply', '`levels["my-level"].output` is the text "words"'),
        ("inputs.items[5]", "is a list of length 2"),
        ("promt", "`promt` is undefined"),
        ("levels.items", "write `items()`"),
        ("inputs.first-name", 'inputs["first-name"]'),
        ("[levels.gone]", "`levels.gone`"),
        ("'a' ~ levels.gone", "`levels.gone`"),
        ("levels.gone | tojson", "`levels.gone`"),
        ("levels.gone | map('upper') | join", "`levels.gone`"),
        ("levels.gone.items()", "`levels.gone`"),
        ("levels[inputs.gone]", "inputs.gone"),
        ("inputs.rows | map(attribute='m') | list", 'has no "m"'),
        ("range", "cannot be printed"),
        ("lipsum()", "`lipsum` is undefined"),
        ("1 / 0", "division by zero"),
        ("prompt.__class__", "undefined"),
        ("range.__globals__", "unsafe"),
        ("'{0.__class__}'.format(prompt)", "undefined"),
        ("inputs.items.append(3)", "not allowed"),
        ("inputs.clear()", "not allowed"),
    ],
)
def test_a_failed_render_says_what_and_where(expression, expected):
    before = copy.deepcopy(NAMES)
    error = failure("one\n{{ prompt }}\n{{ " + expression + " }}\n")
    assert (error.code, error.line) == ("template_error", 3)
    assert expected in error.message
    assert before == NAMES


def test_a_lone_expression_keeps_its_type():
    value = {"a": ["{{ inputs.items }}", "{{ none }}", "{{ '1' }}", "n={{ 1 }}", 2, ""]}
    assert render_value(value, NAMES) == {"a": [[1, 2], None, "1", "n=1", 2, ""]}
    assert render_value("{{ [prompt] }}", NAMES) == ["{{ 7*7 }}"]
    assert render_value("{{ 1 }}{{ 2 }}", NAMES) == "12"
    with pytest.raises(TemplateError, match=r"levels\.gone"):
        render_value(["{{ {'a': levels.gone} }}"], NAMES)


def test_a_large_prompt_renders():
    text = "é" * 3_000_000
    assert render("{{ prompt | trim }}!", {"prompt": text}) == text + "!"


def doubling(start, step):
    loop = "{% for _ in range(99) %}{% set ns.v = " + step + " %}{% endfor %}"
    return "{% set ns = namespace(v=" + start + ") %}" + loop


@pytest.mark.parametrize(
    "source",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% for a in range(99999) %}{% for b in range(99999) if false %}{% endfor %}{% endfor %}",
        "{% for a in range(99999) %}{{ 'a' * 99999 }}{% endfor %}",
        "{% set x %}{% for a in range(99999) %}{{ 'a' * 99999 }}{% endfor %}{% endset %}",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "{% macro m(n) %}{{ n and m(n - 1) ~ m(n - 1) }}{% endmacro %}{{ m(50) }}",
        "{{ 'é' * 9000000 }}",
        "{{ 'a' * 10**10 }}",
        "{{ [[0] * 99999] * 99999 }}",
        "{{ 9 ** (9 ** 99) }}",
        "{{ range(10**10) }}",
        "{{ 'a' | center(10**10) }}",
        "{{ 'a'.ljust(10**10) }}",
        "{{ 'a\nb' | indent(10**10) }}",
        "{{ [[1]] | tojson(10**10) }}",
        "{{ '%9999999999d' % 1 }}",
        "{{ '%*d' | format(10**10, 1) }}",
        "{{ '{:9999999999}'.format(1) }}",
        "{{ ('a' * 99999) | replace('a', 'b' * 99999) }}",
        "{{ range(99999) | join('a' * 99999) }}",
        "{{ [1] | batch(10**10, 0) }}",
        "{{ [1] | slice(10**10) }}",
        "{{ 1 | round(10**10, 'ceil') }}",
        "{{ ('a' * 10**7) | wordwrap(1) }}",
        "{{ ([[0] * 50] * 99999) | sum(start=[]) | length }}",
        doubling("'a'", "ns.v ~ ns.v"),
        doubling("'a'", "ns.v + ns.v"),
        doubling("[1]", "ns.v + ns.v"),
        doubling("1", "(ns.v, ns.v)"),
        doubling("9", "ns.v * ns.v"),
    ],
)
def test_a_runaway_template_is_refused(source, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RENDER_SECONDS", 0.2)
    assert failure(source).code == "limit_exceeded"


def test_absurd_nesting_is_a_template_error():
    assert "nested" in failure("{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}").message
    assert "nested" in failure("{% for a in b %}" * 30 + "{% endfor %}" * 30).message
