"""Extracting the JSON from a model's reply. Nothing is repaired or guessed."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from cerebrum import limits
from cerebrum.errors import InputError
from cerebrum.spec.replies import verdict_text
from cerebrum.spec.replies.legacy import guess_json
from cerebrum.spec.replies.reasoning import without_reasoning
from cerebrum.spec.replies.scanner import (
    JsonSpan,
    NoJson,
    Placement,
    candidates,
    parse,
    reject_constant,
)
from cerebrum.util.values import clean, fingerprint, preview

legacy_extraction: ContextVar[bool] = ContextVar("legacy_extraction", default=False)
"""True in the activities of a job whose plan has format 1. Plugins inherit it."""

_ONE_ANSWER = "Reply with one JSON value, and nothing else."
_KEY = re.compile(r"""([^\s"'{,:]{1,200}+)\\?["']?\s*+:""")


def extract_json(
    text: str, fits: Callable[[Any], bool] = lambda _: True, *, material: str = ""
) -> Any:
    """Return the JSON value that a reply gives as its answer. Raises NoJson if it is ambiguous.

    It is the whole reply, or else the one value in it that `fits`. A lone value that does not fit
    is returned too, so that the caller can say what is wrong with it.

    `material` is what a judge was shown. Its reply may neither quote its score from there, nor give
    another in words.
    """
    text = text.removeprefix("\ufeff").strip()
    if legacy_extraction.get():
        return _clean(guess_json(text))
    with suppress(json.JSONDecodeError):
        return _parse(text)
    if len(text) > limits.MAX_SCANNED_CHARS:
        raise NoJson(f"The reply is not JSON, and is too long to search. {_ONE_ANSWER}")
    text = without_reasoning(text)
    try:
        return _parse(text)
    except json.JSONDecodeError:
        return _find_answer(text, fits, material)


def _find_answer(text: str, fits: Callable[[Any], bool], material: str) -> Any:
    valid, broken = [], []
    for candidate in list(candidates(text)):  # The scan's own errors come first.
        try:
            valid.append((candidate, _parse(candidate.body)))
        except json.JSONDecodeError as error:
            broken.append((candidate, f"The reply's JSON is not valid: {error}."))
    if not valid:
        raise NoJson(broken[-1][1] if broken else "The reply holds no JSON.")
    fitting = [pair for pair in valid if fits(pair[1])] or valid
    # A list in a sentence, such as citations, counts only if there is nothing else.
    fitting = [pair for pair in fitting if pair[0].placement > Placement.ASIDE] or fitting
    chosen, answer = fitting[0]
    if len({fingerprint(value) for _, value in fitting}) > 1:
        raise NoJson(f"The reply holds several JSON values that differ. {_ONE_ANSWER}")
    for other, reason in broken:
        if _may_be_answer(other, chosen, answer):
            raise NoJson(reason)
    if material and _is_quoted(answer, material):
        raise NoJson(f"The reply's only JSON is a quotation. {_ONE_ANSWER}")
    starts = [0, *(each.end for each, _ in fitting)]
    ends = [*(each.start for each, _ in fitting), len(text)]
    rest = "\n".join(text[a:b] for a, b in zip(starts, ends, strict=True)).strip()
    _require_agreement(answer, rest, is_judge=bool(material))
    return answer


def _may_be_answer(broken: JsonSpan, chosen: JsonSpan, answer: Any) -> bool:
    """Whether broken JSON could be the real answer, and the valid one only an example."""
    if broken.placement > chosen.placement:
        return True
    if isinstance(answer, dict) and answer:
        keys = {key.casefold() for key in _KEY.findall(broken.body)}
        return any(key.casefold().rpartition(" ")[2] in keys for key in answer)
    same_bracket = broken.body.lstrip()[:1] == chosen.body.lstrip()[:1]
    return same_bracket and broken.placement > Placement.ASIDE


def _is_quoted(answer: Any, material: str) -> bool:
    """Whether the material contains the answer's score and all its strings, in any layout."""
    if not isinstance(answer, dict) or not isinstance(answer.get("score"), int | float):
        return False
    texts = (value for value in answer.values() if isinstance(value, str))
    has_score = answer["score"] in verdict_text.score_fields(material)
    return has_score and all(text in material for text in texts)


def _require_agreement(answer: Any, rest: str, *, is_judge: bool) -> None:
    """Raise NoJson if the rest of the reply gives another score, or contradicts a pass."""
    if not isinstance(answer, dict) or not answer.keys() & {"verdict", "score"}:
        return
    score, verdict = answer.get("score"), answer.get("verdict")
    scores = verdict_text.score_fields(rest)
    scores |= verdict_text.scores_in_words(rest) if is_judge else set()
    fails = verdict is False or verdict_text.is_failing(str(verdict))
    if (isinstance(score, int | float) and scores - {score}) or (
        not fails and verdict_text.states_failure(verdict_text.without_code(rest))
    ):
        raise NoJson(f"The reply gives verdicts or scores that disagree. {_ONE_ANSWER}")


def _unique_members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        for key, value in pairs:
            if fingerprint(value) != fingerprint(members[key]):
                raise NoJson(f"The reply's JSON gives two values for {preview(key)}.")
    return members


_DECODER = json.JSONDecoder(parse_constant=reject_constant, object_pairs_hook=_unique_members)


def _parse(text: str) -> Any:
    return _clean(parse(text, _DECODER))


def _clean(value: Any) -> Any:
    try:
        return clean(value)
    except InputError as error:
        raise NoJson(f"The reply's JSON cannot be used. {error}") from None
