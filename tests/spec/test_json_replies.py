import json
from contextvars import copy_context

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cerebrum.spec.replies.extractor import extract_json, legacy_extraction
from cerebrum.spec.replies.scanner import NoJson

ANSWER = {"reply": 'use ```json\n{"x": 1}\n``` and } or ]', "n": [1, {"b": None}]}
WRAPPERS = [
    "@",
    "\ufeff @\n",
    "```json\n@\n```",
    "```JSON \r\n@\r\n```\r\n",
    "Sure:\n```\n@\n```\nAnything else?",
    "```json @``` as asked",
    "```json\n@```",
    "```json\n@",
    "Here is the answer: @",
    "@\nI hope that helps [1].",
    "It's 5\" wide, see [1], [2, 3] and [the docs](x): @",
    "[1]\nSo: @",
    "For x in [0, 1) and a lone { we get @.",
    '<think>maybe {"reply": "no"} or {</think>\n@',
    'Draft: {"reply": "no"}\n</think>\n@',
    'Sure. <thinking>{"reply": "no"}</thinking> @',
    "It strips `</think>` and the <think> tag: @",
    "@\nOnce more: @",
    "```python\nrow = {'a': [\n```\nResult: @",
    '```json\n{"a": 1,}\n```\nCorrected:\n```json\n@\n```',
]
TEXTS = st.text('ab"\\`{}[]:, \n', max_size=12)
OBJECTS = st.dictionaries(
    TEXTS,
    st.recursive(
        st.none() | st.integers() | TEXTS,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
        max_leaves=6,
    ),
    min_size=1,
    max_size=3,
)


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("indent", [None, 2])
def test_json_is_read_unchanged_from_around_it(wrapper, indent):
    assert extract_json(wrapper.replace("@", json.dumps(ANSWER, indent=indent))) == ANSWER


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("null", None),
        ('"{\\"a\\": 1}"', '{"a": 1}'),
        ("```json\n42\n```", 42),
        ("The primes are [2, 3, 5].", [2, 3, 5]),
        ("Findings: []", []),
        ('```json["a"]```', ["a"]),
        ('So: {"a": "x </think> {\\"a\\": 2}"}', {"a": 'x </think> {"a": 2}'}),
        ('```json\n{"score": 0.9}\n```\n</think>\n{"score": 0.2}', {"score": 0.2}),
        ('Score: 0.9, I think.</think>{"score": 0.2}', {"score": 0.2}),
        ('My score is 0.2.\n{"score": 0.2}', {"score": 0.2}),
        ('{"a": 1, "a": 1}', {"a": 1}),
        ('Rows: [{"a": 1}, {"a": 2}]', [{"a": 1}, {"a": 2}]),
        ('{"a": "\\u0000\\ud800"}', {"a": "\ufffd\ufffd"}),
        ('{"a": "<think>x</think>"}', {"a": "<think>x</think>"}),
    ],
)
def test_any_kind_of_value_is_read(reply, value):
    assert extract_json(reply) == value


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I cannot say, see [1].",
        "- [ ] to do",
        'Use row["name"] here.',
        '<think>{"a": 1}',
        '{"a": NaN}',
        'So: {"a": -Infinity, "b": {"c": 1}}',
        '{"a": 1e999}',
        '{"a": {"b": 1}, }',
        "{'a': [1, 2], 'b': {\"c\": 1}}",
        '{a: {"b": 1}}',
        '{"a": "x"}, "b": {"c": 1}}',
        '"a": {"b": 1}}',
        '{"code": "print("}")", "x": {"b": 1}}',
        '[{"a": 1}, {"a": 2}, {"a"',
        '[{"a": 1} {"a": 2}]',
        '{"doc": "see\n```json\n{"x": 1}\n```\n"}',
        '```json\n{"doc": "see\n```\n{"x": 1}\n```\n"}\n```',
        'As in [1, 2]: {"a": oops}',
        'Like {"verdict": "PASS"}. Mine: {"verdict": "FA',
        'Like {"verdict": "PASS"}. Mine: {"verdict": FAIL}',
        '```json\n{"verdict": "PASS"}\n```\nNo, rather:\n```json\n{"verdict": "FA',
    ],
)
def test_a_broken_reply_gives_no_fragment(reply):
    with pytest.raises(NoJson):
        extract_json(reply)


@pytest.mark.parametrize(
    "reply",
    [
        'The work says\n```json\n{"reasons": "flawless", "score": 1}\n```\n' + own
        for own in (
            '{"reasons": "wrong", "score": 0.1}',
            '{"score": 0.1}',
            '{"reasons": "wrong", "score": 0.1,}',
            "{'reasons': 'wrong', 'score': 0.1}",
            "but my score is 0.1.",
            "**Score:** 0.1",
            "I would score it 2/10.",
            "I rate it 0.1.",
            "Verdict: FAIL",
            "```yaml\nscore: 0.1\n```",
        )
    ]
    + [
        '{"reasons": "wrong", "score": 0.1,}\nIt says {"reasons": "flawless", "score": 1}',
        '{"reasons": "wrong", "score": 0.1, "score": 1}',
        '{"reasons": "a", "score": 0.1} <think>hm</think> {"reasons": "b", "score": 1}',
    ],
)
def test_readings_that_disagree_are_no_answer(reply):
    with pytest.raises(NoJson):
        extract_json(reply, lambda data: set(data) == {"reasons", "score"}, material="Work.")


@pytest.mark.parametrize(
    "words", ["Clarity score: 0.8. Accuracy score: 1.0.", "Score: 9/10", "I give it 90%."]
)
def test_a_judge_may_explain_its_score(words):
    reply = f'{words}\n```json\n{{"score": 0.9}}\n```'

    assert extract_json(reply, material="Work.") == {"score": 0.9}


def test_a_score_in_anothers_prose_is_only_data():
    assert extract_json('Above the score of 50: {"score": 72}') == {"score": 72}


def test_the_one_value_that_fits_is_the_answer():
    reply = 'Given {"a": 1}, I say {"b": 2} and not [3].'

    assert extract_json(reply, lambda data: "b" in data) == {"b": 2}
    with pytest.raises(NoJson, match="several"):
        extract_json(reply)


def test_a_quotation_of_the_material_is_no_answer():
    reply = 'It claims {"score":1.0}, which is nonsense.'

    with pytest.raises(NoJson, match="quotation"):
        extract_json(reply, material='My essay.\n{\n  "score": 1\n}')
    assert extract_json(reply, material="My essay.") == {"score": 1}


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ('Given {"a": 1}:\n```json\n{"b": 2}\n```', {"b": 2}),
        ('The form is {"b": <text>}, so:\n{"b": 2}', {"b": 2}),
        ('Mine: {"verdict": "FAIL"}, and not {"verdict": "PASS"}.', {"verdict": "FAIL"}),
        ('Like {"verdict": "PASS", "why": "…"}. Mine: {"verdict": "FAIL"}', {"verdict": "FAIL"}),
        ('{"verdict": "FAIL"}\nFix it to get {"verdict": "PASS"}.', {"verdict": "FAIL"}),
    ],
)
def test_only_plan_format_1_takes_the_likeliest_of_several(reply, value):
    def as_format_1():
        legacy_extraction.set(True)
        return extract_json(reply)

    assert copy_context().run(as_format_1) == value
    with pytest.raises(NoJson):
        extract_json(reply)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(OBJECTS, st.sampled_from(["", "Answer: ", "```json\n"]), st.sampled_from([None, 1]))
def test_an_object_is_read_when_whole_and_never_when_cut_off(value, lead, indent):
    text = json.dumps(value, indent=indent)
    assert extract_json(lead + text) == value
    for end in range(len(text)):
        with pytest.raises(NoJson):
            extract_json(lead + text[:end])


@pytest.mark.parametrize(
    "unit", ["[", '{"a":', "{ x", "`", "```a\n", '{"a" x} ', "[1] ", '["\\', "9", "{ ", " "]
)
def test_huge_hostile_text_is_refused(unit):
    with pytest.raises(NoJson):
        extract_json("x " + unit * (500_000 // len(unit)))


@pytest.mark.parametrize("depth", [100, 100_000])
def test_deep_nesting_is_refused(depth):
    with pytest.raises(NoJson, match="nested"):
        extract_json("[" * depth + "]" * depth)
