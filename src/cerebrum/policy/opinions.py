"""Reading the verdict and the confidence that a model's reply states."""

import re
from typing import Any

from cerebrum.payloads.value import FAIL
from cerebrum.payloads.value import Opinion as Opinion
from cerebrum.spec import verdict_words
from cerebrum.spec.json_replies import NoJson, extract_json, guessing
from cerebrum.spec.reasoning import without_reasoning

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
