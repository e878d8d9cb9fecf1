import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cerebrum.errors import InputError
from cerebrum.spec.conditions import evaluator
from cerebrum.spec.conditions.evaluator import evaluate
from cerebrum.spec.conditions.parser import COMPARISONS
from cerebrum.spec.paths import MISSING, format_path, lookup, parse_path
from cerebrum.util.text import storable

seeded = settings(derandomize=True, max_examples=150, deadline=None)
NAMES = {"n": 1, "s": "abc", "t": True, "z": None, "xs": [1, "a"], "o": {"my-key": [True]}}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=5,
)


@pytest.mark.parametrize(
    "text",
    [
        "n == 1.0 && n > -2 && n <= 1e0",
        "true || false && false",
        "'b' in s && 'my-key' in o && 'a' in xs && s in ['x', \"abc\"]",
        "o.my-key[0] && o['my-key'][-1]",
        "len(s) == 3 && len(xs) == 2 && len(o) == 1",
        "has(n) && !has(gone) && !has(z) && z == null",
        "n != '1' && t != 1 && o.my-key != [1]",
        "!(gone == 1)",
        r"'it\'s && so' == " + '"it\'s && so"',
    ],
)
def test_true_conditions(text):
    assert evaluate(text, NAMES) is True


@pytest.mark.parametrize(
    "text",
    ["t > 0", "t in xs", "n < s", "z <= z", "n in s", "xs in o", "len(n) >= 0", "n", "s.x == null"],
)
def test_mismatched_types_are_false(text):
    assert evaluate(text, NAMES) is False


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("a = 1", "=="),
        ("a and b", "&&"),
        ("not a", "!"),
        ("a == 'x", "Close the quote"),
        ("1 < a < 3", "two sides"),
        ("{{ a }}", "not a template"),
        ("__import__('os')", "unknown function"),
        ("has(1)", "takes a path"),
        ("", "ends"),
        ("(" * 500, "nests deeper"),
        ("a || " * 2000 + "a", "limit"),
    ],
    ids=lambda text: text[:12],
)
def test_bad_syntax_is_explained(text, hint):
    with pytest.raises(InputError) as caught:
        evaluate(text, {})
    assert hint in caught.value.message


@seeded
@given(JSON, JSON, st.sampled_from(COMPARISONS))
def test_comparisons_are_total_and_false_with_a_missing_side(a, b, operator):
    names = {"a": a, "b": b}
    assert evaluate(f"a {operator} b", names) != evaluate(f"!(a {operator} b)", names)
    assert not evaluate(f"a {operator} gone || gone {operator} b || gone {operator} gone", names)
    assert evaluate("a == a && a in [b, a] && (a == b) != (b != a) && (a < b) == (b > a)", names)


def _combine(inner):
    return st.one_of(
        inner.map(lambda x: (f"!({x[0]})", not x[1])),
        st.builds(lambda x, y: (f"({x[0]}) && ({y[0]})", x[1] and y[1]), inner, inner),
        st.builds(lambda x, y: (f"{x[0]} || {y[0]}", x[1] or y[1]), inner, inner),
    )


@seeded
@given(
    st.recursive(
        st.builds(lambda a, b: (f"{a} < {b}", a < b), st.integers(), st.integers()),
        _combine,
        max_leaves=8,
    )
)
def test_logic_agrees_with_python(case):
    text, expected = case
    assert evaluate(text, {}) is expected


@seeded
@given(st.lists(st.sampled_from([*"()[],!'\\.-1 x", "&&", "in", "==", "len", "has"])).map("".join))
def test_any_text_is_evaluated_or_refused(text):
    try:
        assert evaluate(text, {"x": [1]}) in (True, False)
    except InputError as error:
        assert error.code == "invalid_condition"


def test_deep_data_does_not_overflow():
    deep = []
    for _ in range(5000):
        deep = [deep]
    assert evaluate("a == a", {"a": deep})


def test_reads_lists_every_path():
    found = evaluator.paths_read("has(a.b) && len(c[0]) > 1 || 'x.y' in [d]")
    assert found == {("a", "b"), ("c", 0), ("d",)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("decision == 'rejected'", True),
        ("visits < 3 && 'rejected' == levels.gate.decision", True),
        ("decision in ['answered', 'rejected']", True),
        ("decision != 'approved'", False),
        ("!(decision == 'rejected')", False),
        ("levels.other.decision == 'rejected'", False),
        ("output.comment == 'rejected'", False),
    ],
)
def test_only_a_positive_test_follows_a_rejection(text, expected):
    assert evaluator.checks_rejection(text, "gate") is expected


@seeded
@given(st.lists(st.text(max_size=5).map(storable) | st.integers(0, 3), max_size=4))
def test_a_path_survives_printing_and_finds_its_value(steps):
    path, value = ("root", *steps), "found"
    for step in reversed(path):
        value = [value] * 4 if isinstance(step, int) else {step: value}
    assert parse_path(format_path(path)) == path
    assert lookup(value, path) == "found"
    assert lookup(value, (*path, 0)) is MISSING


def test_conditions_import_nothing_that_a_workflow_cannot():
    code = (
        "import sys, json, cerebrum.spec.conditions.evaluator; print(json.dumps(list(sys.modules)))"
    )
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert not {"yaml", "jinja2", "jsonschema"} & set(loaded)


def test_escapes_give_the_same_text_as_they_do_in_json():
    assert evaluate(r'a == "\ud83d\ude00" && b == "\ud83d"', {"a": "😀", "b": "\ufffd"})
    assert parse_path(r'a["\udd41"]') == ("a", "\ufffd")
