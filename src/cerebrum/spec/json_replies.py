"""Finding the JSON in a model's reply. Nothing is ever repaired or guessed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum
from typing import Any, NamedTuple, NoReturn

from cerebrum.errors import InputError
from cerebrum.values import clean

# A bracket starts JSON, sound or broken, only if what follows looks like it: prose has them too.
_JSON_START = re.compile(
    r"""\{\s*+(?:["'{}/\#\\\u201c]|\.\.\.|[\w$-]++["']?\s*+:|\Z)
      | \[(?![-\d., ]{1,40}\))\s*+(?:["'{\[\]]|(?:[-+.\deE]++|true|false|null|NaN)\s*+[,\]]|\Z)""",
    re.VERBOSE,
)
_START = re.compile(
    rf"(?<!`)`{{3,}}+[ \t]*+(?P<label>[\w+-]*+)[ \t\r]*+\n | {_JSON_START.pattern}", re.VERBOSE
)
# No JSON string can end a line with backticks, so this never cuts a value in two.
_FENCE_END = re.compile(r"(?<!`)`{3,}+[ \t\r]*+$", re.MULTILINE)
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([{\[])|([}\]])', re.DOTALL)
_MEMBER_BEFORE = re.compile(r"""["']\s*:\s*\Z""")
_MEMBER_AFTER = re.compile(r'\s*+(?:,?\s*+[}\]]|,\s*+"[^"\n]{0,200}"\s*+:)|"[^"\n]{0,200}"[,}]')
_FIRST_KEY = re.compile(r'\s*+\{\s*+"([^"]*+)"')
_NAME_END = re.compile(r"\w(?<!```json)\Z", re.ASCII)
_MARK = re.compile(r"\[\s*+\d*+\s*+\]|\{\s*+\}")
_LINE_END = re.compile(r"[.`]*+[ \t\r]*+(?:\n|\Z)")
_WORDS = re.compile(r"""["':]""")


class NoJson(ValueError):
    """The text holds no whole JSON value. The message says why, in words a model can act on."""


class _Place(IntEnum):
    ASIDE = 0  # in prose, with no key or string: a list of citations, perhaps
    PROSE = 1
    FENCE = 2
    JSON_FENCE = 3


class _Candidate(NamedTuple):
    """A stretch of the reply that may be the answer."""

    place: _Place
    own_lines: bool
    start: int
    body: str
    introduced: bool = True
    """It starts a line or follows a colon, and is not just mentioned in passing."""

    def rank(self) -> tuple[int, bool, bool, int, int]:
        return self.place, self.own_lines, "{" in self.body, len(self.body), self.start

    def shape(self) -> tuple[int, bool, str | int]:
        """Equal for two tries at one answer, such as an example and then the real thing."""
        key = _FIRST_KEY.match(self.body)
        return self.place, self.own_lines, key[1] if key else self.start


def extract_json(text: str) -> Any:
    """The JSON value that a reply gives as its answer."""
    text = _without_thinking(text.removeprefix("\ufeff").strip())
    try:
        return _cleaned(_parse(text))
    except json.JSONDecodeError:
        return _cleaned(_likeliest(text))


def _without_thinking(text: str) -> str:
    if not text.startswith("<think>"):
        return text
    _, closed, answer = text.partition("</think>")
    if not closed:
        raise NoJson("The reply ends inside <think>, before any JSON.")
    return answer.strip()


def _likeliest(text: str) -> Any:
    """A sound value may correct an earlier broken one, but never stands in for a later one."""
    tries = sorted(_candidates(text), key=lambda candidate: candidate.introduced)
    last_tries = {candidate.shape(): candidate for candidate in tries}
    ranked = sorted(last_tries.values(), key=_Candidate.rank, reverse=True)
    reason, broken_at = "The reply holds no JSON.", -1
    for candidate in ranked:
        if candidate.place < ranked[0].place or candidate.start < broken_at:
            continue
        try:
            return _parse(candidate.body)
        except json.JSONDecodeError as error:
            if broken_at < 0:
                reason = f"The reply's JSON is not valid: {error}."
            broken_at = candidate.start
    raise NoJson(reason)


def _candidates(text: str) -> Iterator[_Candidate]:
    """One pass over the outermost fences and brackets; what they enclose is never looked at."""
    position, fences_close = 0, True
    while found := _START.search(text, position):
        position = found.end()
        if found["label"] is None:
            end = _closing(text, found.start())
            yield from _in_prose(text, found.start(), end)
            position = end or len(text)
        elif fences_close and (close := _FENCE_END.search(text, position)):
            yield from _in_fence(found["label"].lower(), text[position : close.start()], position)
            position = close.end()
        else:
            fences_close = False


def _closing(text: str, start: int) -> int | None:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token.lastindex:
            depth += 1 if token.lastindex == 1 else -1
            if not depth:
                return token.end()
    return None


def _in_fence(label: str, body: str, start: int) -> Iterator[_Candidate]:
    if label == "json":
        yield _Candidate(_Place.JSON_FENCE, True, start, body)
    elif (not label and _JSON_START.match(body.lstrip())) or _is_json(body):
        yield _Candidate(_Place.FENCE, True, start, body)


def _in_prose(text: str, start: int, end: int | None) -> Iterator[_Candidate]:
    body = text[start:end]
    place = _Place.PROSE if _WORDS.search(body) else _Place.ASIDE
    if end is None:
        if place is _Place.PROSE:
            raise NoJson("The reply's JSON is cut off, or a bracket or quote is not closed.")
        yield _Candidate(place, True, start, body)
        return
    before = text[max(0, start - 80) : start]
    if body[0] == "[" and _NAME_END.search(before[-7:]) and "{" not in body:
        return  # an index, as in row["name"]
    lead = before.rstrip(" \t`")[-1:]
    introduced = lead in ("", "\n", ":")
    ends_line = bool(_LINE_END.match(text, end))
    if _MARK.fullmatch(body) and not (introduced and ends_line):
        return  # a citation or a checkbox
    if _MEMBER_BEFORE.search(before) or _MEMBER_AFTER.match(text, end):
        return  # part of an object whose own brackets or quotes went wrong
    yield _Candidate(place, introduced and ends_line and lead != ":", start, body, introduced)


def _is_json(text: str) -> bool:
    with suppress(ValueError):
        _parse(text)
        return True
    return False


def _refuse_constant(name: str) -> NoReturn:
    raise json.JSONDecodeError(f"{name} is not a JSON number", name, 0)


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)


def _parse(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise NoJson("The reply's JSON is nested too deeply.") from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise NoJson("The reply's JSON holds an integer that is too long.") from None


def _cleaned(value: Any) -> Any:
    try:
        return clean(value)
    except InputError as error:
        raise NoJson(f"The reply's JSON cannot be used. {error}") from None
