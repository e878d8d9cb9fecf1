"""Finding the parts of a text that look like JSON, valid or not, and parsing them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum
from typing import Any, NamedTuple, NoReturn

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
_NAME_END = re.compile(r"\w(?<!```json)\Z", re.ASCII)
_MARK = re.compile(r"\[\s*+\d*+\s*+\]|\{\s*+\}")
_LINE_END = re.compile(r"[.`]*+[ \t\r]*+(?:\n|\Z)")
_WORDS = re.compile(r"""["':]""")
_MOST_STARTS = 10_000


class NoJson(ValueError):
    """The text holds no whole JSON value. The message says why, in words a model can act on."""


class Position(IntEnum):
    ASIDE = 0  # in prose, with no key or string: a list of citations, perhaps
    PROSE = 1
    FENCE = 2
    JSON_FENCE = 3


class Candidate(NamedTuple):
    """A stretch of the reply that may be the answer."""

    position: Position
    own_lines: bool
    start: int
    body: str
    introduced: bool = True
    """It starts a line or follows a colon, and is not just mentioned in passing."""

    @property
    def end(self) -> int:
        return self.start + len(self.body)


def candidates(text: str) -> Iterator[Candidate]:
    """One pass over the outermost fences and brackets; what they enclose is never looked at."""
    position, fences_close = 0, True
    for _ in range(_MOST_STARTS):
        if not (found := _START.search(text, position)):
            return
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
    raise NoJson(f"The reply has over {_MOST_STARTS:,} bracketed parts. Give one JSON value.")


def _closing(text: str, start: int) -> int | None:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token.lastindex:
            depth += 1 if token.lastindex == 1 else -1
            if not depth:
                return token.end()
    return None


def _in_fence(label: str, body: str, start: int) -> Iterator[Candidate]:
    if label == "json":
        yield Candidate(Position.JSON_FENCE, True, start, body)
    elif (not label and _JSON_START.match(body.lstrip())) or _is_json(body):
        yield Candidate(Position.FENCE, True, start, body)


def _in_prose(text: str, start: int, end: int | None) -> Iterator[Candidate]:
    body = text[start:end]
    where = Position.PROSE if _WORDS.search(body) else Position.ASIDE
    if end is None:
        if where is Position.PROSE:
            raise NoJson("The reply's JSON is cut off, or a bracket or quote is not closed.")
        yield Candidate(where, True, start, body)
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
    yield Candidate(where, introduced and ends_line and lead != ":", start, body, introduced)


def _is_json(text: str) -> bool:
    with suppress(ValueError):
        parse(text)
        return True
    return False


def refuse_constant(name: str) -> NoReturn:
    raise json.JSONDecodeError(f"{name} is not a JSON number", name, 0)


DECODER = json.JSONDecoder(parse_constant=refuse_constant)


def parse(text: str, decoder: json.JSONDecoder = DECODER) -> Any:
    try:
        return decoder.decode(text)
    except RecursionError:
        raise NoJson("The reply's JSON is nested too deeply.") from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise NoJson("The reply's JSON holds an integer that is too long.") from None
