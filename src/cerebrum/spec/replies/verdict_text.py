"""Finding where a text states a verdict or a score, in prose or in JSON that may be broken."""

import re

_FAIL = r"(?:fail(?:s|ed|ing|ure)?|reject(?:ed)?|not[ _-]pass(?:ed)?)(?![^\W_])"
_FAILING = re.compile(rf"[\W_]*+{_FAIL}", re.IGNORECASE)
_PASSING = re.compile(r"pass(?:ed|es)?\b|true\b", re.IGNORECASE)
_CODE = re.compile(r"^```(?!json|ya?ml|text|markdown|md\b)\w.*?^```", re.DOTALL | re.MULTILINE)
_MARKS = r"""[ \t"'*_`\\\u201c\u201d]{0,12}+"""
_LINE_START = r"^[\W_]{0,12}(?:(?:my|final|overall)[ ])*"

_KEY = r"""(?:["'\u201c]verdict\\?["'\u201d]|[{,]\s*+verdict)\s*+:"""
_LABELLED = re.compile(
    rf"{_LINE_START}verdict{_MARKS}(?:[:=|\u2013\u2014>-]|\n)[\W_]{{0,12}}+(\w[\w -]{{0,40}})",
    re.IGNORECASE | re.MULTILINE,
)
_FAILURE = re.compile(
    rf"""(?:{_KEY} | \bverdict{_MARKS}(?:[:=>\u2013\u2014]|is\b(?:[ ]a\b)?))
             [\W_]{{0,12}}+(?:{_FAIL}|false\b)
       | {_LINE_START}(?:result|status|decision|outcome){_MARKS}[:=|]
             [\W_]{{0,12}}+(?-i:FAIL(?:ED)?\b)
       | ^[\W_]{{0,12}}+(?-i:FAIL)[\W_]{{0,12}}$
       | \A[\W_]{{0,12}}+(?:(?-i:FAIL(?:ED)?|REJECTED)\b|{_FAIL}{_MARKS}(?:[:.!\u2014]|$))""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_NUMBER = r"(-?[0-9]{0,9}\.?[0-9]{1,17})"
_SCORE_FIELD = re.compile(rf"""score\\?["']\s*+:\s*+{_NUMBER}""", re.IGNORECASE)
# A score for one criterion, as in "Clarity score: 0.8", is not the overall one.
_SCORE_IN_WORDS = re.compile(
    rf"""(?: (?:{_LINE_START}|[{{.,;][ ]?|\b(?:my|own|final|overall|a|the|real|true|actual)[ ])
             score{_MARKS}(?:[:=]|(?:is|of)\b)?
           | \b(?:score|rate|give)[ ](?:it|this)(?:[ ](?:at|a))? )
        {_MARKS}{_NUMBER}(?:[ ]?(?:/|out[ ]of)[ ]?([1-9][0-9]{{0,2}})|[ ]?(%))?""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


def is_failing(verdict: str | None) -> bool:
    """Whether a verdict is FAIL, or another spelling of it such as `Failed` or `REJECT`."""
    return verdict is not None and _FAILING.match(verdict) is not None


def without_code(text: str) -> str:
    """Drop fenced source code, where `verdict` is only a name."""
    return _CODE.sub("", text) if text.count("```") < 1_000 else text


def states_failure(text: str) -> bool:
    """Whether the text has something like `Verdict: FAIL`, or starts with the word FAIL."""
    return _FAILURE.search(text) is not None or is_failing(non_passing_verdict(text))


def non_passing_verdict(text: str) -> str | None:
    """Return the words after `Verdict:` at the start of a line, unless they mean PASS."""
    verdicts = (match[1].strip() for match in _LABELLED.finditer(text))
    return next((words for words in verdicts if not _PASSING.match(words)), None)


def has_verdict_key(text: str) -> bool:
    """Whether the text has `verdict` as the key of something like JSON."""
    return re.search(_KEY, text, re.IGNORECASE) is not None


def score_fields(text: str) -> set[float]:
    """Return the values of `score` in anything like JSON."""
    return {float(match[1]) for match in _SCORE_FIELD.finditer(text)}


def scores_in_words(text: str) -> set[float]:
    """Return the overall scores that are given in prose. `9/10` and `90%` are 0.9."""
    return {
        round(float(number) / (100 if percent else int(whole or 1)), 9)
        for number, whole, percent in _SCORE_IN_WORDS.findall(text)
    }
