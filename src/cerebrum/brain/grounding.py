"""Checking the arguments that a model gives against the request, as a model may make them up."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cerebrum.brain.arguments import argument_names
from cerebrum.brain.periods import NUMBER_WORDS
from cerebrum.spec.scenario import JsonSchema
from cerebrum.util.values import as_text

_UNSUPPORTED = "unsupported"
_ID = re.compile(r"(?:^|_)ids?$|[a-z]I[dD]s?$")
_NO_ID = {"it", "this", "that", "the", "my", "job", "last", "latest", "all", "failed", "running"}
_NOTHING = {"", "none", "null", "no", "false", "n/a", "nothing", "string"}
_TIME_WORD = re.compile(
    r"\d{4}|day|week|month|quarter|year|hour|minute|night|morning|afternoon|evening|since|ago"
    r"|\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)",
    re.IGNORECASE,
)
# A model rewords these values, so the request need only have a word of the right kind.
_CUES = {
    "latest": re.compile(r"\b(?:last|latest|recent|newest|previous|just)", re.IGNORECASE),
    "paused": re.compile(r"paus|activ|hold|abled|suspend", re.IGNORECASE),
    "cron": re.compile(rf"\d|every|each|ly\b|{_TIME_WORD.pattern}", re.IGNORECASE),
    "period": _TIME_WORD,
}
_FILTER_WORDS = 3


@dataclass(frozen=True)
class ScreenedArguments:
    arguments: dict[str, Any]
    left_over: dict[str, Any]
    """Values from the request for which the capability has no argument."""


def refusal_in(reply: Mapping[str, Any], schema: JsonSchema | None = None) -> str | None:
    """Return what the model says cannot be done, if anything."""
    said = None if _UNSUPPORTED in argument_names(schema) else reply.get(_UNSUPPORTED)
    if not said or as_text(said).strip(" .").casefold() in _NOTHING:
        return None
    return "what was asked" if said is True else as_text(said)


def screen(
    values: Mapping[str, Any], schema: JsonSchema | None, request: str, *, strict: bool
) -> ScreenedArguments:
    """Drop the ids that are not in the request. With `strict`, drop any value that is not."""
    names, parts = argument_names(schema), (schema or {}).get("properties", {})
    given = {name: value for name, value in values.items() if value is not None}
    if strict:
        given = {
            k: v for k, v in given.items() if v not in ("", {}) and (k, v) != ("latest", False)
        }
    checked = (name for name in given if (strict and name in names) or _ID.search(name))
    doubtful = {name for name in checked if not _is_grounded(name, given[name], request)}
    # An enum's value can be worded in any way. Keep it, unless another value is made up.
    if all(isinstance(part := parts.get(name), dict) and "enum" in part for name in doubtful):
        doubtful = set()
    kept = {name: value for name, value in given.items() if name not in doubtful}
    used = [kept[name] for name in names if name in kept]
    left_over = {
        name: value
        for name, value in kept.items()
        if name not in (*names, _UNSUPPORTED)
        and value not in used
        and 0 < len(_words(as_text(value))) <= _FILTER_WORDS
        and _words(as_text(value)) != _words(request)
        and _contains(request, as_text(value))
    }
    return ScreenedArguments({k: v for k, v in kept.items() if k in names or not strict}, left_over)


def _is_grounded(name: str, value: Any, request: str) -> bool:
    if isinstance(value, list | dict):
        members = value.values() if isinstance(value, dict) else value
        return all(isinstance(each, bool) or _is_grounded(name, each, request) for each in members)
    text = as_text(value)
    if cue := _CUES.get(name):
        return bool(cue.search(request)) and text.casefold() not in _NOTHING - {"false"}
    if type(value) in (int, float):
        return value in _numbers(request)
    if _ID.search(name):
        return text.casefold() not in _NO_ID and _contains(request, text)
    words, known = _words(text), {word[:4] for word in _words(request)}
    return 2 * sum(word[:4] in known for word in words) >= len(words) > 0


def _contains(request: str, text: str) -> bool:
    """Whether the text is there as a whole, and not as part of a longer id."""
    return bool(re.search(rf"(?<![\w-]){re.escape(text)}(?![\w-])", request, re.IGNORECASE))


def _numbers(request: str) -> set[float]:
    digits = re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d{3})", "", request))
    return {*map(float, digits), *(NUMBER_WORDS[w] for w in _words(request) if w in NUMBER_WORDS)}


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())
