"""What keeps a runaway template within bounds of time and memory.

One call into C cannot be interrupted, so an operation that can multiply its input is sized
before it runs. Everything else is checked afterwards, or between steps.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from jinja2.runtime import LoopContext

from cerebrum import limits

_MAX_BITS = 14_000  # about the longest integer that Python will print
_SLOT = 8  # what a member of a list or an object weighs, besides its content
_PERCENT_FIELD = re.compile(r"%(?:\([^()]*+\))?[-+ #0]*+(\*|\d*+)(?:\.(\*|\d*+))?")
_BRACE_FIELD = re.compile(r"\{[^{}:]*+(?::([^{}]*+)(\{?))?")


class Runaway(Exception):
    """The template passed a limit."""


@dataclass
class _Allowance:
    deadline: float
    room: int


_allowance: ContextVar[_Allowance] = ContextVar("template_allowance")


@contextmanager
def allowance() -> Iterator[None]:
    # A tenth of the time is left for the step that is under way when the rest runs out.
    deadline = time.monotonic() + 0.9 * limits.MAX_RENDER_SECONDS
    token = _allowance.set(_Allowance(deadline, 2 * limits.MAX_VALUE_BYTES))
    try:
        yield
    finally:
        _allowance.reset(token)


def tick() -> bool:
    if time.monotonic() > _allowance.get().deadline:
        raise Runaway(f"takes longer than {limits.MAX_RENDER_SECONDS} seconds")
    return True


def spend(size: int) -> None:
    """Count what piles up over a whole render: printed text, and lists that are added to."""
    left = _allowance.get()
    left.room -= size
    if left.room < 0:
        raise _too_big(limits.MAX_PROMPT_BYTES)


def require(size: float) -> None:
    if size > limits.MAX_VALUE_BYTES:
        raise _too_big(limits.MAX_VALUE_BYTES)


def weigh(value: Any) -> int:
    """Roughly the value's size in memory if nothing in it were shared. Too much is refused."""
    size, pending = 0, [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            size += len(item)
        elif isinstance(item, dict | list | tuple | range):
            tick()
            size += _SLOT * (len(item) + 1)
            require(size)
            pending += item
            pending += item.values() if isinstance(item, dict) else ()
        elif isinstance(item, int):
            size += item.bit_length() // 3
    require(size)
    return size


def weighed(value: Any) -> Any:
    weigh(value)
    return value


def checked(value: Any) -> Any:
    """The result of one step, with a lazy sequence worked out."""
    tick()
    if isinstance(value, str):
        require(len(value))
    elif isinstance(value, int):
        _require_bits(value.bit_length())
    elif isinstance(value, Iterator) and not isinstance(value, LoopContext):
        return list(paced(value))
    return value


def paced(items: Iterable[Any]) -> Iterator[Any]:
    size = 0
    for item in items:
        tick()
        size += _SLOT + (len(item) if isinstance(item, Sized) and item else 0)
        require(size)
        yield item


def joined(pieces: Iterable[str]) -> str:
    """Rendered text, refused as soon as it passes the limit on a prompt."""
    kept, size = [], 0
    for piece in pieces:
        size += len(piece) if piece.isascii() else len(piece.encode(errors="replace"))
        if size > limits.MAX_PROMPT_BYTES:
            raise _too_big(limits.MAX_PROMPT_BYTES)
        kept.append(piece)
    return "".join(kept)


def check_operator(operator: str, left: Any, right: Any) -> None:
    if operator == "**" and isinstance(left, int) and isinstance(right, int):
        _require_bits((abs(left).bit_length() - 1) * max(right, 0))
    elif operator == "*":
        for repeated, times in ((left, right), (right, left)):
            if isinstance(repeated, str | list | tuple) and isinstance(times, int):
                require(weigh(repeated) * times)
    elif operator == "+" and isinstance(left, list | tuple) and isinstance(right, list | tuple):
        spend(weigh(min(right, left, key=len)))
    elif operator == "%" and isinstance(left, str):
        require(_percent(left, *(right if isinstance(right, tuple) else (right,))))


def _too_big(limit: int) -> Runaway:
    return Runaway(f"builds more than {limit / limits.MIB:g} MiB")


def _require_bits(bits: int) -> None:
    if bits > _MAX_BITS:
        raise Runaway("works out a number too long to print")


def _formatted(widths: list[Iterable[str]], values: list[Any]) -> int:
    """`widths` holds each field's numbers, with * or { for one that comes from the values."""
    largest = max((abs(value) for value in values if isinstance(value, int)), default=0)
    padding = sum(
        largest if width in "*{" else int(width[:20])
        for field in widths
        for width in field
        if width
    )
    return padding + len(widths) * max(map(weigh, values), default=0)


def _percent(text: str, /, *args: Any, **kwargs: Any) -> int:
    return _formatted(_PERCENT_FIELD.findall(text), [*args, *kwargs.values()])


def _braces(text: str, /, *args: Any, **kwargs: Any) -> int:
    fields = _BRACE_FIELD.findall(text)
    if any(nested for _, nested in fields):
        raise ValueError("format() takes no field inside another; use ljust() or rjust()")
    return _formatted([re.findall(r"\d+", spec) for spec, _ in fields], [*args, *kwargs.values()])


def _padded(text: str, width: int = 0, *_: Any) -> int:
    return width


def _replaced(text: str, old: Any, new: Any, count: int | None = None) -> int:
    found = text.count(str(old))
    return len(str(new)) * (found if count is None or count < 0 else min(found, count))


def _indented(text: str, width: int | str = 4, *_: Any, **__: Any) -> int:
    return (len(text.splitlines()) + 1) * (len(width) if isinstance(width, str) else width)


def _wrapped(
    text: str, width: int = 79, break_long_words: bool = True, wrapstring: str = "", **_: Any
) -> float:
    # Breaking a word copies the rest of it once for each line.
    copying = sum(len(word) ** 2 for word in re.findall(r"\S{999,}|\s{999,}", text)) / 100
    return max(copying, len(text) * (8 + 2 * len(wrapstring or ""))) / max(width, 1)


# The size of the result (or of the work, where that is worse), from the same arguments.
FILTER_SIZES: dict[str, Callable[..., float]] = {
    "batch": lambda value, linecount, fill_with=None: (
        0 if fill_with is None else linecount * (_SLOT + weigh(fill_with))
    ),
    "center": _padded,
    "format": _percent,
    "indent": _indented,
    "replace": _replaced,
    "round": lambda value, precision=0, method="": precision**2,
    "slice": lambda value, slices, fill_with=None: slices * (8 * _SLOT + weigh(fill_with)),
    "striptags": lambda text: text.count("<") * len(text) / 200,
    "wordwrap": _wrapped,
}
METHOD_SIZES: dict[str, Callable[..., float]] = {
    **dict.fromkeys(("center", "ljust", "rjust", "zfill"), _padded),
    "expandtabs": lambda text, tabsize=8: text.count("\t") * tabsize,
    "format": _braces,
    "join": lambda text, items: len(text) * len(items) + weigh(items),
    "replace": _replaced,
}
