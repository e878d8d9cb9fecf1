"""Compiling the regular expressions that users write."""

from __future__ import annotations

import re
from functools import lru_cache

import regex

from cerebrum import limits

_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{[\s0-9]+(?:,[\s0-9]*)?\}|.", re.DOTALL)


@lru_cache(maxsize=512)
def compile_pattern(source: str, flags: int = 0) -> regex.Pattern[str]:
    """Raises ValueError, with the reason."""
    if _unrolled(source) > limits.MAX_PATTERN_CHARS:
        most = f"{limits.MAX_PATTERN_CHARS:,} characters"
        raise ValueError(f"with its counted repeats written out, it has more than {most}")
    try:
        return regex.compile(source, flags, cache_pattern=False)
    except Exception as error:  # not only regex.error: odd flags and deep nesting raise others
        raise ValueError(str(error) or type(error).__name__) from None


def _unrolled(source: str) -> int:
    """Compiling writes out each `{n}`, and has no limit of its own on time or memory."""
    sizes, last = [0], 0
    for token in _TOKEN.findall(source):
        if token == "(":
            sizes.append(0)
        elif token == ")" and len(sizes) > 1:
            last = sizes.pop()
            sizes[-1] += last
        elif token[0] == "{" and len(token) > 1:
            times = max(1, int("".join(token[1:-1].partition(",")[0].split())[:20] or 0))
            sizes[-1] += last * (times - 1)
            last *= times
        elif not token.isspace():
            sizes[-1] += (last := 1)
    return sum(sizes)
