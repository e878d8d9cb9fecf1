"""Time and memory limits for rendering a template.

One call into C cannot be interrupted, so an operation that can multiply its input is sized
before it runs. Everything else is checked afterwards, or between steps.
"""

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
_SLOT = 8  # the size of a member of a list or an object, besides its content
_PERCENT_FIELD = re.compile(r"%(?:\([^()]*+\))?[-+ #0]*+(\*|\d*+)(?:\.(\*|\d*+))?")
_BRACE_FIELD = re.compile(r"\{[^{}:]*+(?::([^{}]*+)(\{?))?")


class RenderLimitError(Exception):
    """The template exceeded a limit."""


@dataclass
class _RenderBudget:
    deadline: float
    bytes_left: int


_budget: ContextVar[_RenderBudget] = ContextVar("render_budget")


@contextmanager
def render_budget() -> Iterator[None]:
    # A tenth of the time is left for the operation that is running at the deadline.
    deadline = time.monotonic() + 0.9 * limits.MAX_RENDER_SECONDS
    token = _budget.set(_RenderBudget(deadline, 2 * limits.MAX_VALUE_BYTES))
    try:
        yield
    finally:
        _budget.reset(token)


def check_time() -> bool:
    if time.monotonic() > _budget.get().deadline:
        raise RenderLimitError(f"takes longer than {limits.MAX_RENDER_SECONDS} seconds")
    return True


def spend(size: int) -> None:
    """Count output that accumulates over a render: printed text, and list concatenations."""
    budget = _budget.get()
    budget.bytes_left -= size
    if budget.bytes_left < 0:
        raise _size_error(limits.MAX_PROMPT_BYTES)


def require_size(size: float) -> None:
    if size > limits.MAX_VALUE_BYTES:
        raise _size_error(limits.MAX_VALUE_BYTES)


def measure(value: Any) -> int:
    """Estimate a value's size as if nothing in it were shared. Raises if it is over the limit."""
    size, pending = 0, [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            size += len(item)
        elif isinstance(item, dict | list | tuple | range):
            check_time()
            size += _SLOT * (len(item) + 1)
            require_size(size)
            pending += item
            pending += item.values() if isinstance(item, dict) else ()
        elif isinstance(item, int):
            size += item.bit_length() // 3
    require_size(size)
    return size


def check_size(value: Any) -> Any:
    measure(value)
    return value


def check_result(value: Any) -> Any:
    """Check the time and the size of one operation's result. An iterator becomes a list."""
    check_time()
    if isinstance(value, str):
        require_size(len(value))
    elif isinstance(value, int):
        _require_bits(value.bit_length())
    elif isinstance(value, Iterator) and not isinstance(value, LoopContext):
        return list(check_each(value))
    return value


def check_each(items: Iterable[Any]) -> Iterator[Any]:
    size = 0
    for item in items:
        check_time()
        size += _SLOT + (len(item) if isinstance(item, Sized) and item else 0)
        require_size(size)
        yield item


def join_output(pieces: Iterable[str]) -> str:
    """Join rendered text, raising as soon as it exceeds the limit on a prompt."""
    kept, size = [], 0
    for piece in pieces:
        size += len(piece) if piece.isascii() else len(piece.encode(errors="replace"))
        if size > limits.MAX_PROMPT_BYTES:
            raise _size_error(limits.MAX_PROMPT_BYTES)
        kept.append(piece)
    return "".join(kept)


def check_operator(operator: str, left: Any, right: Any) -> None:
    if operator == "**" and isinstance(left, int) and isinstance(right, int):
        _require_bits((abs(left).bit_length() - 1) * max(right, 0))
    elif operator == "*":
        for repeated, times in ((left, right), (right, left)):
            if isinstance(repeated, str | list | tuple) and isinstance(times, int):
                require_size(measure(repeated) * times)
    elif operator == "+" and isinstance(left, list | tuple) and isinstance(right, list | tuple):
        spend(measure(min(right, left, key=len)))
    elif operator == "%" and isinstance(left, str):
        require_size(_percent_size(left, *(right if isinstance(right, tuple) else (right,))))


def _size_error(limit: int) -> RenderLimitError:
    return RenderLimitError(f"builds more than {limit / limits.MIB:g} MiB")


def _require_bits(bits: int) -> None:
    if bits > _MAX_BITS:
        raise RenderLimitError("works out a number too long to print")


def _format_size(widths: list[Iterable[str]], values: list[Any]) -> int:
    """Estimate formatted size. `widths` has each field's numbers, or * or { for an argument."""
    largest = max((abs(value) for value in values if isinstance(value, int)), default=0)
    padding = sum(
        largest if width in "*{" else int(width[:20])
        for field in widths
        for width in field
        if width
    )
    return padding + len(widths) * max(map(measure, values), default=0)


def _percent_size(text: str, /, *args: Any, **kwargs: Any) -> int:
    return _format_size(_PERCENT_FIELD.findall(text), [*args, *kwargs.values()])


def _braces_size(text: str, /, *args: Any, **kwargs: Any) -> int:
    fields = _BRACE_FIELD.findall(text)
    if any(nested for _, nested in fields):
        raise ValueError("format() takes no field inside another; use ljust() or rjust()")
    return _format_size([re.findall(r"\d+", spec) for spec, _ in fields], [*args, *kwargs.values()])


def _pad_size(text: str, width: int = 0, *_: Any) -> int:
    return width


def _replace_size(text: str, old: Any, new: Any, count: int | None = None) -> int:
    matches = text.count(str(old))
    return len(str(new)) * (matches if count is None or count < 0 else min(matches, count))


def _indent_size(text: str, width: int | str = 4, *_: Any, **__: Any) -> int:
    return (len(text.splitlines()) + 1) * (len(width) if isinstance(width, str) else width)


def _wrap_size(
    text: str, width: int = 79, break_long_words: bool = True, wrapstring: str = "", **_: Any
) -> float:
    # Breaking a word copies the rest of it once for each line.
    copying = sum(len(word) ** 2 for word in re.findall(r"\S{999,}|\s{999,}", text)) / 100
    return max(copying, len(text) * (8 + 2 * len(wrapstring or ""))) / max(width, 1)


# The size of the result (or of the work, where that is worse), from the same arguments.
FILTER_SIZES: dict[str, Callable[..., float]] = {
    "batch": lambda value, linecount, fill_with=None: (
        0 if fill_with is None else linecount * (_SLOT + measure(fill_with))
    ),
    "center": _pad_size,
    "format": _percent_size,
    "indent": _indent_size,
    "replace": _replace_size,
    "round": lambda value, precision=0, method="": precision**2,
    "slice": lambda value, slices, fill_with=None: slices * (8 * _SLOT + measure(fill_with)),
    "striptags": lambda text: text.count("<") * len(text) / 200,
    "wordwrap": _wrap_size,
}
METHOD_SIZES: dict[str, Callable[..., float]] = {
    **dict.fromkeys(("center", "ljust", "rjust", "zfill"), _pad_size),
    "expandtabs": lambda text, tabsize=8: text.count("\t") * tabsize,
    "format": _braces_size,
    "join": lambda text, items: len(text) * len(items) + measure(items),
    "replace": _replace_size,
}
