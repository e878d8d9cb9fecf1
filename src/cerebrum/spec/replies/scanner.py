"""Finding the parts of a text that look like JSON, valid or not, and parsing them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum
from typing import Any, NamedTuple, NoReturn

# A bracket starts JSON, valid or not, only if what follows looks like it: prose has them too.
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
_MARKER = re.compile(r"\[\s*+\d*+\s*+\]|\{\s*+\}")
_LINE_END = re.compile(r"[.`]*+[ \t\r]*+(?:\n|\Z)")
_WORDS = re.compile(r"""["':]""")
_MAX_CANDIDATES = 10_000


class NoJson(ValueError):
    """The text holds no complete JSON value. The message is worded for a model to act on."""


class Placement(IntEnum):
    ASIDE = 0  # in prose, with no key or string: a list of citations, perhaps
    PROSE = 1
    FENCE = 2
    JSON_FENCE = 3


class JsonSpan(NamedTuple):
    """A span of the reply that may be the answer."""

    placement: Placement
    own_lines: bool
    start: int
    body: str
    introduced: bool = True
    """Whether it starts a line or follows a colon, as opposed to sitting inside a sentence."""

    @property
    def end(self) -> int:
        return self.start + len(self.body)


def candidates(text: str) -> Iterator[JsonSpan]:
    """Yield the outermost fenced and bracketed spans, in one pass. Nested ones are skipped."""
    offset, fences_close = 0, True
    for _ in range(_MAX_CANDIDATES):
        if not (opening := _START.search(text, offset)):
            return
        offset = opening.end()
        if opening["label"] is None:
            end = _find_close(text, opening.start())
            yield from _in_prose(text, opening.start(), end)
            offset = end or len(text)
        elif fences_close and (close := _FENCE_END.search(text, offset)):
            yield from _in_fence(opening["label"].lower(), text[offset : close.start()], offset)
            offset = close.end()
        else:
            fences_close = False
    raise NoJson(f"The reply has over {_MAX_CANDIDATES:,} bracketed parts. Give one JSON value.")


def _find_close(text: str, start: int) -> int | None:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token.lastindex:
            depth += 1 if token.lastindex == 1 else -1
            if not depth:
                return token.end()
    return None


def _in_fence(label: str, body: str, start: int) -> Iterator[JsonSpan]:
    if label == "json":
        yield JsonSpan(Placement.JSON_FENCE, True, start, body)
    elif (not label and _JSON_START.match(body.lstrip())) or _is_json(body):
        yield JsonSpan(Placement.FENCE, True, start, body)


def _in_prose(text: str, start: int, end: int | None) -> Iterator[JsonSpan]:
    body = text[start:end]
    placement = Placement.PROSE if _WORDS.search(body) else Placement.ASIDE
    if end is None:
        if placement is Placement.PROSE:
            raise NoJson("The reply's JSON is cut off, or a bracket or quote is not closed.")
        yield JsonSpan(placement, True, start, body)
        return
    before = text[max(0, start - 80) : start]
    if body[0] == "[" and _NAME_END.search(before[-7:]) and "{" not in body:
        return  # an index, as in row["name"]
    lead = before.rstrip(" \t`")[-1:]
    introduced = lead in ("", "\n", ":")
    ends_line = bool(_LINE_END.match(text, end))
    if _MARKER.fullmatch(body) and not (introduced and ends_line):
        return  # a citation or a checkbox
    if _MEMBER_BEFORE.search(before) or _MEMBER_AFTER.match(text, end):
        return  # part of an object whose own brackets or quotes went wrong
    yield JsonSpan(placement, introduced and ends_line and lead != ":", start, body, introduced)


def _is_json(text: str) -> bool:
    with suppress(ValueError):
        parse(text)
        return True
    return False


def reject_constant(name: str) -> NoReturn:
    raise json.JSONDecodeError(f"{name} is not a JSON number", name, 0)


DECODER = json.JSONDecoder(parse_constant=reject_constant)


def parse(text: str, decoder: json.JSONDecoder = DECODER) -> Any:
    try:
        return decoder.decode(text)
    except RecursionError:
        raise NoJson("The reply's JSON is nested too deeply.") from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise NoJson("The reply's JSON holds an integer that is too long.") from None
