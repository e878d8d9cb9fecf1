"""What is read from a model's output: verdicts, citations, answers, and values in templates."""

import html
import json
import re
from decimal import Decimal
from urllib.parse import unquote

from cerebrum.api.pages.prose import markdown
from cerebrum.policy.llm_judge import report
from cerebrum.spec.replies import verdict_text
from cerebrum.spec.templates import renderer
from cerebrum.util.values import clean
from cerebrum.verifiers.answers.matching import matches
from cerebrum.verifiers.answers.numbers import NoNumber, Tolerance, find_quantity
from cerebrum.verifiers.citation_parser import CitationParser
from tests.fuzz.harness import JSON_WORDS, ODD_CHARACTERS, Harness, rejected, text_of, value_of

_FILTERS = (
    *("number", "number(',')", "format_number", "from_json", "tagged('a')", "date"),
    *("date('%d.%m.%Y')", "format_date('%F %T', 'Asia/Tokyo')", "add_time(days=1)"),
    "days_until('2026-01-01')",
)


def verdict(data):
    text = text_of(data)
    assert verdict_text.states_failure(f"{text}\nVerdict: FAIL")
    assert 0.9 in verdict_text.scores_in_words(f"{text}\n\nScore: 9/10")
    assert report(value_of(data), 0.7).status in ("pass", "fail", "error")
    failing = {"score": 0.1, "verdict": "FAIL", "feedback": text}
    assert report(failing, 0.7).status != "pass"
    assert report(json.dumps(failing), 0.7).status != "pass"
    return bool(verdict_text.score_fields(text) or verdict_text.states_failure(text))


def citation(data):
    known = {"docs/a.md", "Leave policy.pdf"}.__contains__
    alone, among_others = CitationParser(known), CitationParser(known)
    alone.parse(value := value_of(data))
    found = [*alone.sources, *alone.markers, *alone.labels]
    assert clean(found) == found
    among_others.parse({"answer": value, "sources": ["https://example.org/a"]})
    assert among_others.sources == [*alone.sources, "https://example.org/a"]
    return bool(alone.sources)


def answer(data):
    """Two lines are an output and the expected value."""
    first, _, second = data.partition(b"\n")
    actual, expected = value_of(first), value_of(second)
    assert matches(actual, actual) and matches([actual], json.dumps([actual]))
    assert matches(actual, expected, Tolerance(0.5, 0.1)) or not matches(actual, expected)
    try:
        number = find_quantity(actual).number
    except NoNumber as error:
        return rejected(error)
    assert Tolerance().allows(number, number)
    if len(written := f"{number:f}") < 15:
        assert find_quantity(f"It comes to {written}.").number == Decimal(written)
    return True


def template_filter(data):
    names, values = {"v": text_of(data)}, {}
    for call in _FILTERS:
        try:
            values[call] = renderer.render_value(f"{{{{ v | {call} }}}}", names)
        except renderer.TemplateError as error:
            rejected(error)
    assert clean(values) == values
    if isinstance(number := values.get("number"), int) and abs(number) < 10**15:
        assert Decimal(values["format_number"].replace(",", "")) == number
    if "add_time(days=1)" in values:
        assert renderer.render_value("{{ v | days_until(v | add_time(days=1)) }}", names) == 1
    xml = renderer.render_escaped("<a>{{ v }}</a>", names, "xml")[3:-4]
    assert "<" not in xml and html.unescape(xml) == names["v"]
    if names["v"] not in ("", ".", ".."):
        segment = renderer.render_escaped("/a/{{ v }}", names, "url").removeprefix("/a/")
        assert not {*"/?#"} & {*segment} and unquote(segment) == names["v"]
    return any(values.values())


def prose(data):
    """A model's text never becomes markup that runs, or that fetches anything."""
    if (page := markdown(text_of(data))) is None:
        return False
    assert not re.search(r"(?i)<(?:script|img|iframe|style|form|svg)\b", page)
    assert all(re.match("(?i)https?:|mailto:", url) for url in re.findall('<a href="(.*?)"', page))
    return True


HARNESSES = {
    "verdicts": Harness(
        verdict,
        [
            '{"score": 0.8, "verdict": "PASS", "feedback": "Fine."}',
            '<think>hm</think>\n**Verdict:** FAIL\nI rate it 3/10.\n```json\n{"score": 1}\n```',
        ],
        ["verdict", "score", "PASS", "FAIL", "/0", "%", *JSON_WORDS, *ODD_CHARACTERS],
    ),
    "citations": Harness(
        citation,
        [
            "So [1, 3-5] and [a](docs/a.md), arXiv:2101.00001.\n\n## Sources\n"
            "1. Leave policy.pdf\n- Lee (2020)\n  https://example.org/a_(b).\n[^n]: fact:1",
            '{"text": "x [2]", "citations": [{"id": 2, "url": "www.example.org"}, "[3]"]}',
        ],
        ["Sources: ", "references", "doi.org/", "```\n", *JSON_WORDS, *ODD_CHARACTERS],
    ),
    "answers": Harness(
        answer,
        [
            "Answer: **minus $1,200.50** in all\n-1200.5",
            '{"Due Date": [1, " A"]}\n{"due_date": ["1", "a"]}',
            '"1.5e3"\n1500',
        ],
        [" percent", " million", "EUR ", "9" * 40, "e99", *JSON_WORDS, *ODD_CHARACTERS],
    ),
    "filters": Harness(
        template_filter,
        ["-$1,234", "2026-03-01T09:00:00+01:00", "31.12.9999", '["<a>x</a>"]', "../a?b#c"],
        ["0001-01-01", "9999-12-31", "%2E", "9" * 40, *JSON_WORDS, *ODD_CHARACTERS],
    ),
    "prose": Harness(
        prose,
        ["# A\n- **b** [c](https://example.org) <img src=x>\n\n| a | b |\n|---|---|\n| 1 | 2 |"],
        ["<script>", "](javascript:", "![", "```", "1. ", "\r", *ODD_CHARACTERS],
    ),
}
