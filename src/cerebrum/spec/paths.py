"""Paths into JSON values, such as `levels.a.output.items[0]`. Workflow code may import this."""

import enum
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, Final

from cerebrum.errors import ErrorCode, InputError
from cerebrum.util.text import storable

KeyPath = tuple[str | int, ...]

STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_NAME = r"[^\W\d][\w-]*"
_STEP = rf"\.([\w-]+)|\[\s*(-?[0-9]{{1,18}})\s*\]|\[\s*({STRING})\s*\]"
PATH = rf"{_NAME}(?:{_STEP})*"
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", "'": "'", '"': '"'}


class _Missing(enum.Enum):
    MISSING = enum.auto()


MISSING: Final = _Missing.MISSING
"""The result of looking up a path that does not exist. It differs from null, which is a value."""


def parse_path(text: str) -> KeyPath:
    text = text.strip()
    if not re.fullmatch(PATH, text):
        message = f"{text[:200]!r} is not a path. Write it like levels.draft.output.items[0]."
        raise InputError(ErrorCode.INVALID_PATH, message)
    steps = re.findall(_STEP, f".{text}")
    return tuple(name or (int(index) if index else unquote(key)) for name, index, key in steps)


def format_path(path: Sequence[str | int]) -> str:
    return "".join(
        f".{step}" if isinstance(step, str) and re.fullmatch(_NAME, step) else f"[{_quote(step)}]"
        for step in path
    ).removeprefix(".")


def _quote(step: str | int) -> str:
    """Write a step as JSON, but without the two escapes of JSON that `unquote` does not read."""
    spelled = {"\\b": "\\u0008", "\\f": "\\u000c"}
    literal = json.dumps(step, ensure_ascii=False)
    return re.sub(r"\\.", lambda escape: spelled.get(escape[0], escape[0]), literal)


def unquote(literal: str) -> str:
    """Return a quoted string's text. A backslash that begins no known escape is kept."""
    return storable(re.sub(r"\\(u[0-9a-fA-F]{4}|.)", _unescape, literal[1:-1]))


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPES.get(code, match[0])


def lookup(value: Any, path: Sequence[str | int]) -> Any:
    """Return the value at a path, or MISSING. A negative index counts from the end."""
    for step in path:
        if isinstance(value, Mapping):
            value = value.get(step, MISSING)
        elif isinstance(value, list | tuple) and isinstance(step, int):
            value = value[step] if -len(value) <= step < len(value) else MISSING
        else:
            return MISSING
    return value
