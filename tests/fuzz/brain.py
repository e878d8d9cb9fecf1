"""What the Brain reads: requests, the periods in them, OpenAPI documents and SQL."""

import json
from dataclasses import asdict
from datetime import UTC, datetime
from itertools import pairwise

from cerebrum.brain.packs.openapi import list_operations, parse_document
from cerebrum.brain.periods import NUMBER_WORDS, read_period
from cerebrum.brain.reading.request import parse_request
from cerebrum.brain.sql import lexer
from cerebrum.errors import InputError
from cerebrum.spec.json_schema.validator import schema_problems
from cerebrum.tools.connections import Connection
from tests.fuzz.harness import ODD_CHARACTERS, Harness, assert_storable, rejected, text_of

_NOW = datetime(2026, 3, 31, 9, 30, tzinfo=UTC)
_CONNECTION = Connection(url="https://pets.example")
_OPENAPI = """\
openapi: 3.0.0
servers: [{url: /v1}]
paths:
  /pets/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: integer, minimum: 1}}]
    get:
      operationId: getPet
      tags: [pets]
      summary: Get a pet.
      parameters: [{name: q, in: query, style: form, schema: {type: array, items: {enum: [a]}}}]
      responses:
        "200": {content: {application/json: {schema: {$ref: "#/components/schemas/Pet"}}}}
    put:
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Pet"}}}}
components:
  schemas:
    Pet:
      allOf: [{required: [name]}]
      properties:
        name: {type: string, nullable: true, pattern: "^a", default: a}
        mother: {$ref: "#/components/schemas/Pet"}
"""
_SWAGGER = """\
swagger: "2.0"
paths:
  /a: {post: {parameters: [{name: b, in: formData, type: array, collectionFormat: pipes}]}}
"""


def request(data):
    """The words and values are parts of the text, in order, and none overlaps another."""
    parsed = parse_request(text_of(data))
    assert all(first.end <= second.start for first, second in pairwise(parsed.tokens))
    for token in parsed.tokens:
        if token.mention:
            assert parsed.text[token.start : token.end] == token.mention.text
            assert isinstance(token.mention.value, str)
    assert parsed.main.used <= {*parsed.main.tokens}
    return bool(parsed.main.verb)


def period(data):
    text = text_of(data)
    if (found := read_period(text, _NOW)) is None:
        return False
    assert all(end is None or end.tzinfo is UTC for end in found)
    assert None in found or found.since < found.until
    assert read_period(f" {text.replace(' ', '  ')}\n", _NOW) == found
    assert_storable(found.describe())
    return True


def openapi(data):
    try:
        operations = list_operations(parse_document(data), _CONNECTION).operations
    except InputError as error:
        return rejected(error)
    assert len({operation.name for operation in operations}) == len(operations)
    for operation in operations:
        json.dumps(asdict(operation), allow_nan=False)  # as it is cached
        if not operation.unsupported:
            assert not schema_problems(operation.arguments)
            assert operation.writes or operation.target["method"] in ("GET", "HEAD", "OPTIONS")
    return True


def sql(data):
    """Nothing in a string, a quoted name or a comment is read as a name or a placeholder."""
    text = text_of(data)
    quoted = text.replace("'", "''")
    for hidden in (
        f"'{quoted}'",
        "E'" + quoted.replace("\\", "\\\\") + "'",
        f"$q${text.replace('q', 'r')}$q$",
        f"--{' '.join(text.splitlines())}\n",
    ):
        statement = f"SELECT {hidden} FROM public.jobs WHERE a = :last"
        assert lexer.placeholders(statement) == ["last"]
        assert lexer.identifiers(statement)[:4] == ["select", "from", "public", "jobs"]
        redirected = lexer.redirect_to_views(statement, {("public", "jobs")})
        assert redirected == f"SELECT {hidden} FROM pg_temp.jobs WHERE a = :last"
    assert lexer.identifiers('"' + text.replace('"', '""') + '"') == [text]
    assert lexer.redirect_to_views(text, ()) == text
    names, numbered = lexer.placeholders(text), lexer.number_placeholders(text)
    assert all(f"${number}" in numbered for number in range(1, len(names) + 1))
    assert names or numbered.replace("%", "") == text.replace("%", "")
    return bool(names)


HARNESSES = {
    "sql": Harness(
        sql,
        ["SELECT a::int, b[1:c], ':d' /* :e */ FROM \"public\" . jobs WHERE f LIKE :g || %(h)s"],
        ["$$", "$a$", "E'", "\\'", "--", "/*", "*/", "%%", *ODD_CHARACTERS],
    ),
    "requests": Harness(
        request,
        [
            'Please cancel job-12ab and then list "Q3 report" over $1.5k because it is late',
            "Don't run docs/a.md every Monday at 9am; how many failed in the last three days?",
        ],
        [*NUMBER_WORDS, " because ", "more than ", "k ", "'", *ODD_CHARACTERS],
    ),
    "periods": Harness(
        period,
        ["last 3 days", "from 1st of March to yesterday", "before 2026-01-31T09:00+01:00", "2025"],
        ["since ", "until ", "after ", " ago", "0001-01-01", "9999", "quarter", *ODD_CHARACTERS],
    ),
    "openapi": Harness(
        openapi,
        [_OPENAPI, _SWAGGER],
        [
            *("$ref", "oneOf", "anyOf", "type", "required", "readOnly", "explode", "content"),
            *("header", "body", "object", "multipleOf", "exclusiveMinimum", "#/paths", "("),
        ],
        structured=True,
    ),
}
