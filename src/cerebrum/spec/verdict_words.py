"""Finding where a text states a verdict or a score, in prose or in JSON that may be broken."""

from __future__ import annotations

import re

_FAILING = re.compile(r"[\W_]*+(?:fail(?:s|ed|ure)?|reject(?:ed)?)(?![^\W_])", re.IGNORECASE)
_MARKS = r"""[\s"'*_`\\\u201c\u201d]{0,12}+"""
_LINK = r"(?::|=(?!=)|->|[\u2013\u2014>]|-\s|(?:is|of)\b:?)"
_VERDICT = re.compile(
    rf"(?<![^\W_])verdict(?:{_MARKS}{_LINK}|[ *]*+\n)[\W_]{{0,12}}+([^\W_]{{1,40}})", re.IGNORECASE
)
_SCORE = re.compile(
    rf"(?<![^\W_])score(?:{_MARKS}{_LINK}|\s(?:it|this)\s(?:at\s)?|\s){_MARKS}"
    r"(-?[0-9]{0,9}\.?[0-9]{1,17})",
    re.IGNORECASE,
)
_KEY = re.compile(r"""(?:["'\u201c]verdict\\?["'\u201d]|[{,]\s*+verdict)\s*+:""", re.IGNORECASE)
_FAIL_ALONE = re.compile(r"[\W_]*+(?:FAIL(?:ED)?\b|(?i:fail(?:ed)?)[\W_]*+\Z)")


def is_failing(verdict: str | None) -> bool:
    """Whether a verdict is FAIL, or another spelling of it such as `Failed` or `REJECT`."""
    return verdict is not None and _FAILING.match(verdict) is not None


def states_failure(text: str) -> bool:
    """Whether the text has something like `Verdict: FAIL`."""
    words = (found[1] for found in _VERDICT.finditer(text))
    return any(is_failing(word) or word.lower() == "false" for word in words)


def is_bare_failure(text: str) -> bool:
    """Whether the first or the last line of a text is the word FAIL, perhaps with its reason."""
    lines = text.strip()
    ends = (lines[:200].partition("\n")[0], lines.rpartition("\n")[2][:200])
    return any(_FAIL_ALONE.match(line) for line in ends)


def has_verdict_key(text: str) -> bool:
    """Whether the text has `verdict` as the key of something like JSON."""
    return _KEY.search(text) is not None


def stated_scores(text: str) -> set[float]:
    return {float(found[1]) for found in _SCORE.finditer(text)}
