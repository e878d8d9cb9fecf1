"""Reading OpenAPI documents, and building their operations' requests."""

import json

import pytest

from cerebrum.brain.packs.openapi import list_operations, parse_document
from cerebrum.brain.packs.phrases import describe, routing_phrases
from cerebrum.brain.packs.schemas import SchemaReader
from cerebrum.brain.targets.openapi import FORM, OperationSpec, build_request
from cerebrum.errors import CerebrumError
from cerebrum.spec.json_schema.validator import schema_problems, violations
from cerebrum.tools.connection_requests import url_for
from cerebrum.tools.connections import Connection

_CONNECTION = Connection(url="http://127.0.0.1/v1?key=k", headers={"X-Team": "a"})
_TEXT = {"type": "string"}
_LIST = {"type": "array", "items": _TEXT}


def listed(paths, connection=_CONNECTION, **more):
    version = {} if "swagger" in more else {"openapi": "3.0.3"}
    document = parse_document(json.dumps(version | {"paths": paths} | more).encode())
    operations = list_operations(document, connection).operations
    assert not any(schema_problems(each.arguments or {}) for each in operations)
    return {each.name: each for each in operations}


def only(node, path="/a", method="post", **more):
    (operation,) = listed({path: {method: node}}, **more).values()
    return operation


def request(operation, **arguments):
    assert not violations(operation.arguments, arguments)
    fields = {key: value for key, value in operation.target.items() if key != "kind"}
    return build_request(OperationSpec(connection="c", **fields), arguments)


def body(schema, media_type="application/json", **media):
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema, **media}}}}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def test_names_are_valid_unique_and_independent_of_order():
    paths = {
        "/pets/{id}": {"get": {}, "put": {"operationId": "same"}, "post": {"operationId": "a/b c"}},
        "/pets/id": {"get": {}, "put": {"operationId": "same"}},
        "/cats": {"put": {"operationId": "same"}, "get": {"operationId": "猫"}},
        "/long": {"get": {"operationId": "x" * 500}},
    }

    names = {name: each.route for name, each in listed(paths).items()}

    assert len(names) == 8 and max(map(len, names)) < 130
    assert {"a_b_c", "same_put_cats", "get_cats"} < set(names)
    assert names == {n: each.route for n, each in listed(dict(reversed(paths.items()))).items()}


def test_parameters_of_one_name_each_reach_their_own_place():
    shared = {"Id": {"name": "id", "in": "query", "schema": {"type": "integer"}}}
    given = ("X-Team", "Authorization", "X-HTTP-Method-Override", "Host")
    node = body({"properties": {"id": _TEXT}}) | {
        "parameters": [
            {"name": "id", "in": "header", "schema": _TEXT},
            {"name": "key", "in": "query", "required": True},
            *({"name": name, "in": "header", "required": True} for name in given),
        ]
    }
    item = {"parameters": [{"$ref": "#/components/parameters/Id"}], "post": node}
    (operation,) = listed({"/a/{id}": item}, components={"parameters": shared}).values()

    assert list(operation.arguments["properties"]) == ["id", "query_id", "header_id", "body_id"]
    assert request(operation, id="x/y?", query_id=2, header_id="h", body_id="b") == {
        "method": "POST",
        "path": "/a/x%2Fy%3F",
        "query": {"id": 2},
        "headers": {"id": "h", "Content-Type": "application/json"},
        "body": {"id": "b"},
    }


@pytest.mark.parametrize("value", ["", ".", "..", "../admin", "a/%2e%2e/b", "a\\..\\b", "..;"])
def test_a_path_argument_cannot_leave_its_place(value):
    with pytest.raises(CerebrumError, match="in a path"):
        request(only({}, "/files/{file-name}/raw"), **{"file-name": value})


@pytest.mark.parametrize(
    ("parameter", "value", "query"),
    [
        ({"schema": _LIST}, ["a", "b"], "q=a&q=b"),
        ({"schema": _LIST, "explode": False}, ["a", "b"], "q=a%2Cb"),
        ({"schema": _LIST, "style": "pipeDelimited"}, ["a", "b"], "q=a%7Cb"),
        ({"schema": {"type": "object"}, "style": "deepObject"}, {"a": True}, "q%5Ba%5D=true"),
        ({"schema": {"type": "object"}}, {"a": 1, "key": "other"}, "a=1"),
        ({"content": {"application/json": {"schema": _LIST}}}, ["a"], "q=%5B%22a%22%5D"),
    ],
)
def test_a_query_follows_its_style(parameter, value, query):
    sent = request(only({"parameters": [{"name": "q", "in": "query"} | parameter]}), q=value)

    assert url_for(_CONNECTION, sent["path"], sent["query"]).endswith(f"/v1/a?key=k&{query}")


def test_a_body_is_spread_without_its_defaults_and_read_only_fields():
    schemas = {
        "Base": {
            "required": ["id", "name"],
            "properties": {"id": {"readOnly": True}, "name": _TEXT},
        },
        "Node": {"type": "object", "properties": {"parent": ref("Node"), "n": {"type": "integer"}}},
    }
    own = {
        "public": {"type": "boolean", "default": True},
        "kind": {"type": "string", "enum": ["a"], "nullable": True},
        "age": {"type": "int", "minimum": 0, "exclusiveMinimum": True, "required": True},
        "code": {"pattern": "(", "description": "${SECRET} {{ 7 * 7 }}\x1b"},
        "tree": ref("Node"),
        "far": {"$ref": "other.yaml#/Far"},
    }
    node = body({"allOf": [ref("Base"), {"properties": own}]})

    schema = only(node, components={"schemas": schemas}).arguments

    assert (set(schema["properties"]), schema["required"]) == ({"name", *own}, ["name"])
    assert schema["properties"]["public"] == {"type": "boolean"}
    assert schema["properties"]["code"] == {"description": "${SECRET} {{ 7 * 7 }}"}
    deep = {"parent": {"parent": {"n": 1}}}
    assert not violations(schema, {"name": "a", "kind": None, "age": 1, "tree": deep, "far": 1})
    assert len(violations(schema, {"name": "a", "age": 0, "tree": {"n": "x"}, "id": 1})) == 3


def test_schemas_that_all_refer_to_each_other_stay_small():
    fields = {f"f{n}": ref(n) for n in range(40)}
    schemas = {str(n): {"type": "object", "properties": fields} for n in range(40)}
    schemas["loop"] = ref("loop")

    operation = only(body({"allOf": [ref(0), ref("loop")]}), components={"schemas": schemas})

    assert len(operation.arguments["properties"]) == 40
    assert len(json.dumps(operation.arguments)) < 10_000


def test_bodies_that_are_lists_text_or_forms():
    assert request(only(body(_LIST)), body=["a"])["body"] == ["a"]
    text = request(only(body(_TEXT, "text/plain; charset=utf-8")), body="hi")
    assert (text["body"], text["headers"]) == ("hi", {"Content-Type": "text/plain"})
    fields = {"tags": _LIST, "ids": _LIST, "meta": {"type": "object"}}
    form = only(body({"properties": fields}, FORM, encoding={"ids": {"explode": False}}))
    sent = request(form, tags=["a", "b"], ids=["1", "2"], meta={"k": "v"})
    assert sent["body"] == {"tags": ["a", "b"], "ids": "1,2", "meta[k]": "v"}


def test_swagger_2():
    whole = {"in": "body", "name": "options", "schema": {"$ref": "#/definitions/Pet"}}
    tags = {"in": "query", "name": "tags", **_LIST}
    paths = {
        "/json": {"post": {"parameters": [whole, tags]}},
        "/form": {"post": {"parameters": [{"in": "formData", "name": "a", **_TEXT}]}},
        "/file": {"post": {"parameters": [{"in": "formData", "name": "a", "type": "file"}]}},
    }

    found = listed(paths, swagger="2.0", definitions={"Pet": {"properties": {"name": _TEXT}}})

    sent = request(found["post_json"], name="Rex", tags=["a", "b"])
    assert (sent["body"], sent["query"]) == ({"name": "Rex"}, {"tags": "a,b"})
    assert request(found["post_form"], a="1")["headers"] == {"Content-Type": FORM}
    assert "uploads a file" in found["post_file"].unsupported


@pytest.mark.parametrize(
    ("node", "more", "reason"),
    [
        (body({}, "multipart/form-data"), {}, "uploads a file"),
        (body({"type": "string", "format": "binary"}, "*/*"), {}, "uploads a file"),
        (body({}, "application/xml"), {}, "application/xml"),
        ({"parameters": [{"$ref": "common.yaml#/Id"}]}, {}, "another document"),
        ({"parameters": [{"$ref": "#/nothing"}]}, {}, "is not defined"),
        ({"parameters": [{"in": "cookie", "name": "s", "required": True}]}, {}, "cookie"),
        ({}, {"method": "trace"}, "TRACE cannot be sent"),
        ({}, {"connection": Connection(url="http://127.0.0.1", methods=["GET"])}, "allow POST"),
    ],
)
def test_what_cannot_be_sent_says_why(node, more, reason):
    assert reason in only(node, **more).unsupported


def test_only_the_types_of_a_reads_result_are_checked():
    pet = {"type": "object", "required": ["id"], "properties": {"id": {"type": "integer"}}}
    content = {"application/json": {"schema": {"type": "array", "items": pet}}}
    node = {"responses": {"200": {"content": content}}}

    schema = only(node, method="get").result

    assert not violations(schema, [{"id": None}, {}])
    assert violations(schema, [{"id": "7"}]) and violations(schema, "<html>Log in</html>")
    assert only(node).result is None


def test_yaml_is_read_as_json_data():
    text = """
    openapi: 3.1
    paths:
      /a:
        get:
          parameters:
            - {name: on, in: query, schema: {type: [string, "null"], enum: [no, 2024-01-02]}}
          responses: {200: {description: ok}}
    """
    (operation,) = list_operations(parse_document(text.encode()), _CONNECTION).operations

    assert not violations(operation.arguments, {"on": "no"})
    assert not violations(operation.arguments, {"on": "2024-01-02"})
    for bad, reason in [
        ("a: [", "JSON or YAML"),
        ("<html>", "not OpenAPI"),
        ("openapi: 3", "paths"),
    ]:
        with pytest.raises(CerebrumError, match=reason):
            parse_document(bad.encode())


def test_phrases_tell_apart_operations_that_share_a_summary():
    paths = {
        "/orgs/{org}/hooks": {
            "post": {"summary": "Creates a hook.", "operationId": "orgCreateHook"}
        },
        "/user/hooks": {"post": {"summary": "Creates a hook."}},
    }

    of_org, of_user = listed(paths).values()

    assert describe(of_org) != describe(of_user)
    assert {"org create hook", "add a hook in org"} < set(routing_phrases(of_org, "forge"))
    assert "add a hook in my account" in routing_phrases(of_user, "forge")


def test_a_choice_between_a_value_and_null_is_that_value_made_nullable():
    reader = SchemaReader({"Genre": {"type": "string", "enum": ["crime"]}})

    schema = reader.arguments({"anyOf": [{"$ref": "#/Genre"}, {"type": "null"}]})

    assert schema == {"type": ["string", "null"], "enum": ["crime", None]}
