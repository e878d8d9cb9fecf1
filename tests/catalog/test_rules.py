"""The pure rules: prices, patterns, effort and native schemas."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from cerebrum.catalog.effort import effort_for
from cerebrum.catalog.entries import Price, PriceStep
from cerebrum.catalog.patterns import matches
from cerebrum.catalog.pricing import Usage, cost, worst_case
from cerebrum.llm.structured_output import native_schema
from tests.support.models import model


def test_each_kind_of_token_has_its_own_rate():
    price = Price(input=2, output=10, cache_read=0.5, cache_write=3)
    usage = Usage(input=1, cache_read=10, cache_write=100, output=1000, reasoning=900)
    assert cost(price, usage) == 2 + 5 + 300 + 10_000
    assert cost(Price(input=2, output=10), usage) == 222 + 10_000


def test_cost_is_exact_and_rounds_up():
    price = Price(input=0.07, output=1.1)
    assert cost(price, Usage(input=100, output=100)) == 117  # 117.00000000000001 in floats
    assert cost(price, Usage(input=1)) == 1


def test_a_long_prompt_puts_the_whole_request_on_its_step():
    price = Price(input=1, output=2, steps=[PriceStep(above_tokens=100, input=10, output=20)])
    assert cost(price, Usage(input=100, output=1)) == 102
    assert cost(price, Usage(input=1, cache_read=100, output=1)) == 1030
    assert worst_case(price, 100, 1) == 102


rate = st.floats(0, 100)
rates = {"input": rate, "output": rate, "cache_read": st.none() | rate, "cache_write": rate}
count = st.integers(0, 300)
steps = st.lists(st.builds(PriceStep, above_tokens=st.integers(1, 900), **rates), max_size=3)
usages = st.builds(Usage, input=count, cache_read=count, cache_write=count, output=count)


@settings(derandomize=True, deadline=None)
@given(st.builds(Price, steps=steps, **rates), usages, count, count)
def test_no_usage_within_the_bounds_costs_more_than_the_worst_case(price, usage, more_in, more_out):
    assert cost(price, usage) <= worst_case(price, usage.prompt + more_in, usage.output + more_out)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*", "abc"),
        ("free:*", "b"),
        ("paid:*", "ac"),
        ("acme:*", "a"),
        ("hub:x/y:free", "b"),
        ("hub:x/y", ""),
        ("*:free", "b"),
        ("paid:hub:*", "c"),
        ("hub:big[1m]", "c"),
    ],
)
def test_patterns_select_models(pattern, expected):
    models = {"a": model(), "b": model("hub:x/y:free", tier="free"), "c": model("hub:big[1m]")}
    assert "".join(name for name, one in models.items() if matches(pattern, one)) == expected


@pytest.mark.parametrize(
    ("offered", "wanted", "sent"),
    [
        (["high", "low"], "low", "low"),
        (["low", "high", "max"], "medium", "high"),
        (["low", "high"], "max", "high"),
        (["none", "low"], "none", "none"),
        (["high", "low"], "none", None),
        ([], "high", None),
        (["low"], None, None),
    ],
)
def test_effort_fits_the_model(offered, wanted, sent):
    assert effort_for(model(efforts=offered), wanted) == sent


def test_a_model_that_always_reasons_gets_its_lowest_effort_for_none():
    assert effort_for(model(efforts=["high", "low"], always_reasons=True), "none") == "low"


def having(part, **rest):
    closed = {"required": ["a"], "additionalProperties": False}
    return {"type": "object", "properties": {"a": part}} | closed | rest


TEXT = {"type": "string"}


@pytest.mark.parametrize(
    ("schema", "taken_by"),
    [
        (having({"type": "array", "items": having(TEXT)}), "closed open grammar"),
        (having({"anyOf": [TEXT, {"type": "null"}]}), "closed open grammar"),
        (having(TEXT, required=[]), "open grammar"),
        (having(TEXT, additionalProperties=True), "open grammar"),
        (having({"type": "number", "maximum": 1}), "open grammar"),
        (having({"type": "array"}), "grammar"),
        ({"type": "array", "items": TEXT}, "grammar"),
        ({"type": "object"}, "grammar"),
        (having({"type": "string", "pattern": "^(?!x)"}), ""),
        (having({"type": "string", "maxLength": 100_000}), ""),
        (having({"$ref": "#"}), ""),
        (having(True), ""),
        (having({}), ""),
        (having(TEXT, required=["b"]), ""),
    ],
)
def test_a_schema_is_sent_unchanged_or_not_at_all(schema, taken_by):
    for support in ("closed", "open", "grammar"):
        native = native_schema(schema, support)
        assert (native and native.schema) == (schema if support in taken_by else None)
        assert native is None or native.strict == ("closed" in taken_by)


def test_a_grammar_lists_required_properties_without_narrowing_them():
    sent = native_schema({"type": "object", "required": ["a"]}, "grammar").schema
    assert list(sent["properties"]) == ["a"]
    for value in ("x", 1, 0.5, True, None, [1], {"b": 2}):
        assert Draft202012Validator(sent).is_valid({"a": value, "other": 1})
