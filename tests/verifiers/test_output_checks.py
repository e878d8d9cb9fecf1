import pytest

from cerebrum import Subject
from cerebrum.errors import CerebrumError
from cerebrum.plugins.loader import load_plugins
from cerebrum.plugins.runner import run_verifier

REPLY = {"type": "object", "required": ["reply"]}


async def verify(name, output, parsed=False, **params):
    return await run_verifier(load_plugins([]), name, Subject(output, parsed, params), 30)


async def test_schema_reads_json_from_a_reply_and_lists_the_violations():
    assert (await verify("schema", 'Sure: {"reply": 1}', schema=REPLY)).passed
    result = await verify("schema", "{}", schema=REPLY)
    assert (result.passed, result.findings) == (False, ["'reply' is a required property"])
    assert result.findings[0] in result.message


async def test_schema_fails_a_reply_without_json():
    result = await verify("schema", "hello", schema={})
    assert not result.passed and "no JSON" in result.message


async def test_schema_does_not_parse_a_string_twice():
    assert (await verify("schema", "42", parsed=True, schema={"type": "string"})).passed
    assert not (await verify("schema", '{"reply": 1}', parsed=True, schema=REPLY)).passed


@pytest.mark.parametrize(
    ("output", "params", "passed"),
    [
        ({"verdict": " pass "}, {}, True),
        ('```json\n{"verdict": true}\n```', {}, True),
        ({"verdict": "FAIL"}, {}, False),
        ({"verdict": 1}, {}, False),
        ({"verdict": ["PASS"]}, {}, False),
        ({"inner": {"verdict": "PASS"}}, {}, False),
        ("PASS", {}, False),
        (["verdict"], {}, False),
        ({"verdict": "Ship"}, {"accept": ["SHIP"]}, True),
        ({"verdict": "PASS"}, {"accept": ["SHIP"]}, False),
    ],
)
async def test_verdict_passes_only_an_accepted_verdict(output, params, passed):
    assert (await verify("verdict", output, **params)).passed is passed


async def test_verdict_gives_every_other_field_as_feedback():
    result = await verify("verdict", {"verdict": "FAIL", "log": "x" * 10**5, "why": ["no tests"]})
    assert 'why: ["no tests"]' in result.message


@pytest.mark.parametrize(
    ("name", "params", "said"),
    [
        ("schema", {}, "`schema` is missing"),
        ("schema", {"schema": {}, "strict": True}, 'unknown param "strict"'),
        ("schema", {"schema": {"$ref": "#"}}, "without end"),
        ("verdict", {"acept": []}, 'unknown param "acept"'),
        ("verdict", {"accept": "PASS"}, "must be a list"),
        ("verdict", {"accept": []}, "nothing could pass"),
    ],
)
async def test_bad_params_are_found_early_and_give_no_judgement(name, params, said):
    (problem,) = load_plugins([]).verifiers[name].check_params(params)
    assert said in problem
    with pytest.raises(CerebrumError, match=said):
        await verify(name, "{}", **params)
