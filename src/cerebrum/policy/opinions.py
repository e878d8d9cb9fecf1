"""The verdict and the confidence that an output gives of itself."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from cerebrum import limits
from cerebrum.spec import verdict_words
from cerebrum.spec.json_replies import NoJson, extract_json, guessing
from cerebrum.spec.reasoning import without_reasoning
from cerebrum.values import as_text

PASS = "PASS"
FAIL = "FAIL"

_MENTIONED = re.compile(
    r"verdict|confidence|fail|reject|pass|</?(?:think|thought|reason)", re.IGNORECASE
)


class Opinion(NamedTuple):
    verdict: str | None = None
    confidence: float | None = None
    problem: str | None = None
    """Why the verdict could not be read, in which case it is FAIL."""


def of_data(data: Any) -> Opinion:
    if not isinstance(data, dict):
        return Opinion()
    confidence = data.get("confidence")
    is_number = type(confidence) in (int, float) and abs(data["confidence"]) < 1e300
    return Opinion(as_verdict(data.get("verdict")), confidence if is_number else None)


def of_reply(text: str) -> Opinion:
    """For a model's reply that was not parsed as JSON. Any other text has no opinion."""
    if not _MENTIONED.search(text):
        return Opinion()
    data, problem = None, "Its `verdict` is null."
    try:
        data = extract_json(text, has_verdict)
    except NoJson as error:
        problem = str(error)
    opinion = of_data(data)
    if opinion.verdict is not None or guessing.get():
        return opinion
    try:
        text = verdict_words.without_code(answer := without_reasoning(text))
    except NoJson as error:
        return _unreadable(str(error))
    if not answer:
        return _unreadable("It holds only reasoning.")
    if verdict_words.states_failure(text):
        return opinion._replace(verdict=FAIL)
    if has_verdict(data) or (data is None and verdict_words.has_verdict_key(text)):
        return _unreadable(problem)
    return opinion._replace(verdict=verdict_words.other_verdict(text) if data is None else None)


def _unreadable(why: str) -> Opinion:
    return Opinion(FAIL, problem=f"the reply's verdict cannot be read. {why}")


def has_verdict(data: Any) -> bool:
    return isinstance(data, dict) and "verdict" in data


def as_verdict(field: Any) -> str | None:
    if field is None:
        return None
    if isinstance(field, bool):
        return PASS if field else FAIL
    text = as_text(field)[: limits.MAX_NAME_CHARS]
    usual = text.strip().upper()
    return usual if usual in (PASS, FAIL) else text
