import socket

import pytest

from cerebrum.errors import InputError
from cerebrum.spec.json_schema.validator import (
    coerce_inputs,
    schema_problems,
    violations,
    with_defaults,
)

TREE = {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#"}}}}


@pytest.mark.parametrize(
    "schema",
    [
        True,
        {},
        TREE,
        {"$defs": {"a": {"$anchor": "here"}}, "$ref": "#here"},
        {"definitions": {"a": {}}, "$ref": "#/definitions/a"},
        {"$id": "urn:a", "$defs": {"b": {"$id": "urn:b"}}, "$ref": "urn:b"},
        {"$dynamicAnchor": "node", "items": {"$dynamicRef": "#node"}},
        {"properties": {"$ref": {"type": "string"}}, "default": {"$ref": "only data"}},
        {"$ref": "https://json-schema.org/draft/2020-12/schema"},
    ],
)
def test_valid_schemas_have_no_problems(schema):
    assert schema_problems(schema) == []
    assert violations(schema, {}) == []


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ("object", "is not of type"),
        ({"properties": {"a": {"type": "strng"}}}, "properties.a.type"),
        ({"required": "a"}, "required"),
        ({"pattern": "("}, "regex"),
        ({"patternProperties": {"[": {}}}, "regex"),
        ({"items": {"$ref": "#/$defs/gone"}}, "points to nothing"),
        ({"$ref": "#gone"}, "points to nothing"),
        ({"$ref": "other.json"}, "remote"),
        ({"required": ["a"], "$ref": "#/required"}, "not a schema"),
        ({"$ref": "#"}, "without end"),
        ({"$defs": {"a": {"anyOf": [{"$ref": "#"}]}}, "$ref": "#/$defs/a"}, "without end"),
        ({"const": float("nan")}, "NaN"),
    ],
)
def test_a_bad_schema_is_explained_and_never_used(schema, expected):
    assert expected in " ".join(schema_problems(schema))
    with pytest.raises(InputError):
        violations(schema, {})


def test_a_remote_reference_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        schema = {"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"}
        assert "remote" in schema_problems(schema)[0]
        with pytest.raises(InputError):
            violations(schema, 1)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_violations_are_located_short_and_few():
    schema = {"properties": {"rows": {"items": {"type": "integer"}}}, "required": ["name"]}
    assert violations(schema, {"rows": [1, None]}) == [
        "rows[1]: null is not of type 'integer'",
        "'name' is a required property",
    ]
    many = violations(schema, {"rows": ["x" * 10_000] * 500})
    assert len(many) == 10
    assert all(len(found) < 200 for found in many)


def test_a_failed_choice_names_the_choices():
    (found,) = violations({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "x")
    assert "integer" in found and "null" in found


def test_the_newer_keywords_apply():
    schema = {"allOf": [{"properties": {"a": {}}}], "unevaluatedProperties": False}
    assert violations(schema, {"a": 1}) == []
    assert "'b'" in violations(schema, {"a": 1, "b": 2})[0]
    assert violations({"prefixItems": [{"type": "string"}]}, [1])
    assert violations(TREE, {"children": [{"children": [3]}]})
    assert violations(False, 1)


def test_unique_items_compares_as_json_does():
    unique = {"uniqueItems": True}
    assert violations(unique, [1, True, [0], [False], *({"n": n} for n in range(20_000))]) == []
    assert violations(unique, [{"a": 1, "b": 2}, {"b": 2.0, "a": 1}])


def test_defaults_fill_nested_objects_and_are_never_shared():
    schema = {
        "$defs": {"row": {"properties": {"tags": {"default": []}}}, "n": {"default": 3}},
        "allOf": [{"properties": {"n": {"$ref": "#/$defs/n"}}}],
        "properties": {
            "given": {"default": 1},
            "rows": {"items": {"$ref": "#/$defs/row"}},
            "options": {"default": {}, "properties": {"deep": {"default": True}}},
        },
    }
    inputs = {"given": None, "rows": [{}]}
    with_defaults(schema, inputs)["rows"][0]["tags"].append("x")
    assert with_defaults(schema, inputs) == {
        "given": None,
        "rows": [{"tags": []}],
        "options": {"deep": True},
        "n": 3,
    }
    assert inputs == {"given": None, "rows": [{}]}


def test_endless_defaults_are_refused():
    with pytest.raises(InputError, match="refers to itself"):
        with_defaults({"properties": {"next": {"$ref": "#", "default": {}}}}, {})


def coerce(member, text):
    schema = {"properties": {"key": member}, "$defs": {"n": {"type": "integer"}}}
    return coerce_inputs(schema, {"key": text})["key"]


@pytest.mark.parametrize(
    ("member", "text", "value"),
    [
        ({}, "5", "5"),
        ({"type": "string"}, "007", "007"),
        ({"type": "integer"}, "007", 7),
        ({"type": "integer", "minimum": 9}, "1", 1),
        ({"type": "number"}, "1e-3", 0.001),
        ({"type": "boolean"}, "False", False),
        ({"type": "boolean"}, "1", True),
        ({"type": "array"}, '["a", 1]', ["a", 1]),
        ({"type": "object", "required": ["b"]}, '{"a": 1}', {"a": 1}),
        ({"type": ["integer", "null"]}, "null", None),
        ({"type": ["integer", "string"]}, "5", "5"),
        ({"enum": [1, "2"]}, "1", 1),
        ({"enum": [1, "2"]}, "2", "2"),
        ({"$ref": "#/$defs/n"}, "4", 4),
        ({"anyOf": [{"$ref": "#/$defs/n"}, {"const": "all"}]}, "4", 4),
    ],
)
def test_inputs_are_strings_unless_the_schema_says_otherwise(member, text, value):
    assert repr(coerce(member, text)) == repr(value)


@pytest.mark.parametrize(
    ("kind", "text"),
    [("integer", "1.5"), ("integer", "true"), ("number", "NaN"), ("boolean", "2"), ("array", "a")],
)
def test_an_input_of_the_wrong_kind_is_refused_by_name(kind, text):
    with pytest.raises(InputError, match=f'"key".*{kind}') as caught:
        coerce({"type": kind}, text)
    assert caught.value.code == "invalid_input"


def test_undeclared_inputs_follow_the_schema_for_the_rest():
    assert coerce_inputs(None, {"a": "1"}) == {"a": "1"}
    assert coerce_inputs({"additionalProperties": {"type": "integer"}}, {"a": "1"}) == {"a": 1}


@pytest.mark.parametrize("as_key", [False, True])
def test_a_pattern_that_backtracks_without_end_is_an_error(as_key, monkeypatch):
    monkeypatch.setattr("cerebrum.limits.PATTERN_SECONDS", 0.05)
    pattern, text = r"^(a|aa)+$", "a" * 80 + "!"
    schema = {"pattern": pattern, "additionalProperties": False, "patternProperties": {pattern: {}}}

    with pytest.raises(InputError, match="takes too long"):
        violations(schema, {text: 1} if as_key else text)
    assert violations(schema, {"aa": 1}) == []
    assert len(violations(schema, {"aa": 1, "b": 2})) == 1
