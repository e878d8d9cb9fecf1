"""Compiling the regular expressions that users write."""

import re
from functools import lru_cache

import regex

from cerebrum import limits

_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{[\s0-9]+(?:,[\s0-9]*)?\}|.", re.DOTALL)


@lru_cache(maxsize=512)
def compile_pattern(source: str, flags: int = 0) -> regex.Pattern[str]:
    """Compile a user's regular expression. Raises ValueError, with the reason."""
    if _expanded_size(source) > limits.MAX_PATTERN_CHARS:
        limit = f"{limits.MAX_PATTERN_CHARS:,} characters"
        raise ValueError(f"with its counted repeats written out, it has more than {limit}")
    try:
        return regex.compile(source, flags, cache_pattern=False)
    except Exception as error:  # not only regex.error: odd flags and deep nesting raise others
        raise ValueError(str(error) or type(error).__name__) from None


def _expanded_size(source: str) -> int:
    """Return the size with each `{n}` expanded, which the compiler does without any limit."""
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
