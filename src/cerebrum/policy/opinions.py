"""Reading the verdict and the confidence that a model's reply states."""

import re
from typing import Any

from cerebrum.payloads.value import FAIL
from cerebrum.payloads.value import Opinion as Opinion
from cerebrum.spec.replies import verdict_text
from cerebrum.spec.replies.extractor import extract_json, legacy_extraction
from cerebrum.spec.replies.reasoning import without_reasoning
from cerebrum.spec.replies.scanner import NoJson

_MENTIONED = re.compile(
    r"verdict|confidence|fail|reject|pass|</?(?:think|thought|reason)", re.IGNORECASE
)
of_data = Opinion.of


def of_reply(text: str) -> Opinion:
    """Read a model's reply that was not parsed as JSON. No other text is searched this way."""
    if not _MENTIONED.search(text):
        return Opinion()
    data, problem = None, "Its `verdict` is null."
    try:
        data = extract_json(text, has_verdict)
    except NoJson as error:
        problem = str(error)
    opinion = of_data(data)
    if opinion.verdict is not None or legacy_extraction.get():
        return opinion
    try:
        text = verdict_text.without_code(answer := without_reasoning(text))
    except NoJson as error:
        return _unreadable(str(error))
    if not answer:
        return _unreadable("It holds only reasoning.")
    if verdict_text.states_failure(text):
        return opinion._replace(verdict=FAIL)
    if has_verdict(data) or (data is None and verdict_text.has_verdict_key(text)):
        return _unreadable(problem)
    return opinion._replace(
        verdict=verdict_text.non_passing_verdict(text) if data is None else None
    )


def _unreadable(why: str) -> Opinion:
    return Opinion(FAIL, problem=f"the reply's verdict cannot be read. {why}")


def has_verdict(data: Any) -> bool:
    return isinstance(data, dict) and "verdict" in data
