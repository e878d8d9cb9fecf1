"""Formats an evaluation's results as a table, JSON, JUnit XML and Markdown."""

import re
from collections.abc import Iterator, Sequence
from typing import Any
from xml.etree import ElementTree

from cerebrum.evals.comparison import EvalResult, EvalScore
from cerebrum.util.text import clip, printable
from cerebrum.util.xml_text import xml_text

HEADINGS = ("SCENARIO", "FIXTURE", "RESULT", "SCORES", "REPLIES")
_SCORE_HEADINGS = ("FIXTURE", "SCORE", "EXPECTED", "NOW", "CHANGE")
# GitHub takes 65,536 characters in a comment.
_MARKDOWN_CHARS = 60_000


def row(result: EvalResult) -> list[str]:
    word = "FAIL" if result.problems else "updated" if result.updated else "pass"
    word += ", changed" * (word == "pass" and bool(result.changes))
    moved = sum(score.expected != score.actual for score in result.scores)
    scores = f"{moved} changed" if moved else f"{len(result.scores)} same" if result.scores else "-"
    carried = f", {result.carried_over} carried over" if result.carried_over else ""
    return [result.scenario, result.fixture, word, scores, result.source + carried]


def details(result: EvalResult) -> list[str]:
    moved = [score for score in result.scores if score.expected != score.actual]
    return [
        *result.problems,
        *(f"changed: {change}" for change in result.changes),
        *(f"note: {note}" for note in result.notes),
        *(
            f"note: the score of {s.name} went from {_number(s.expected)} to {_number(s.actual)}."
            for s in moved
            if not s.regressed
        ),
    ]


def summary(results: Sequence[EvalResult]) -> str:
    failed, spent = sum(not r.passed for r in results), sum(r.cost_usd for r in results)
    updated = sum(result.updated for result in results)
    parts = [f"{len(results) - failed} passed", f"{failed} failed"]
    if changed := sum(bool(result.changes) for result in results):
        parts.append(f"{changed} with another model or output")
    return ", ".join(
        parts + [f"{updated} updated"] * bool(updated) + [f"${spent:.4f} spent"] * bool(spent)
    )


def as_json(results: Sequence[EvalResult]) -> dict[str, Any]:
    return {
        "passed": all(result.passed for result in results),
        "cost_usd": round(sum(result.cost_usd for result in results), 6),
        "fixtures": [result.model_dump() for result in results],
    }


def junit(results: Sequence[EvalResult]) -> str:
    counts = {"tests": str(len(results)), "failures": str(sum(not r.passed for r in results))}
    suites = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(suites, "testsuite", counts, name="cerebrum eval")
    for result in results:
        about = {"classname": result.scenario, "name": result.fixture, "file": result.file}
        about = {key: xml_text(text) for key, text in about.items()}
        case = ElementTree.SubElement(suite, "testcase", about, time=f"{result.seconds:.2f}")
        text = xml_text("\n".join([row(result)[-1], *details(result)]))
        if result.problems:
            message = xml_text(result.problems[0].partition("\n")[0])
            ElementTree.SubElement(case, "failure", message=message).text = text
        else:
            ElementTree.SubElement(case, "system-out").text = text
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, encoding="unicode", xml_declaration=False) + "\n"


def markdown(results: Sequence[EvalResult]) -> str:
    scores = [(score, _score_row(result, score)) for result in results for score in result.scores]
    moved = [cells for score, cells in scores if score.expected != score.actual]
    same = [cells for score, cells in scores if score.expected == score.actual]
    parts = [
        f"## Replay gate: {summary(results)}",
        _table(HEADINGS, [row(result) for result in results]),
        _table(_SCORE_HEADINGS, moved) if moved else "No score changed.",
        *_sections(results),
    ]
    if same:
        table = _table(_SCORE_HEADINGS, same)
        parts += ["<details><summary>Unchanged scores</summary>", table, "</details>"]
    return clip("\n\n".join(parts), _MARKDOWN_CHARS) + "\n"


def _sections(results: Sequence[EvalResult]) -> Iterator[str]:
    for result in results:
        if text := printable("\n".join(details(result))):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            yield f"### {_code(f'{result.scenario}/{result.fixture}')}"
            yield f"{fence}diff\n{text}\n{fence}"


def _score_row(result: EvalResult, score: EvalScore) -> list[str]:
    was, now = score.expected, score.actual
    change = "new" if was is None else "gone" if now is None else f"{now - was:+.3g}"
    change = "0" if was == now else change + " (regression)" * score.regressed
    return [f"{result.scenario}/{result.fixture}", score.name, _number(was), _number(now), change]


def _table(headings: Sequence[str], rows: list[list[str]]) -> str:
    lines = [[heading.capitalize() for heading in headings], ["---"] * len(headings)]
    lines += [[_code(cell).replace("|", "\\|") for cell in cells] for cells in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _code(text: str) -> str:
    """Wrap the text in a code span, where it cannot become a link, a mention or markup."""
    return "`" + " ".join(printable(text).replace("`", "'").split()) + "`"


def _number(score: float | None) -> str:
    return "none" if score is None else f"{score:g}"
