"""Routing step 1: match a request against the registry's regular expressions, with time limits."""

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import regex

from cerebrum.spec.capabilities import Capability
from cerebrum.spec.problems import quoted
from cerebrum.spec.regexes import compile_pattern

_PATTERN_S = 0.05
_ALL_PATTERNS_S = 0.5
_MAX_CHARS = 4_000
_MAX_WARNINGS = 3
_CACHE_SIZE = 20_000
_REGEX_ONLY_SYNTAX = re.compile(r"\[[\[:]|\{(?![\d,]+\})|--|&&|~~|\|\||\(\?[a-z]*x")


@dataclass
class PatternMatch:
    capability: str | None = None
    arguments: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


class PatternMatcher:
    def __init__(self, capabilities: Iterable[Capability]) -> None:
        self._all = [
            (c.id, compile_cached(s), _literal(s)) for c in capabilities for s in c.patterns
        ]

    def first_match(self, text: str) -> PatternMatch:
        """Return the first match. A pattern that times out is skipped, with a warning."""
        result, text = PatternMatch(), text.strip()
        # The limit is in CPU time, so that a busy machine gives the same result as an idle one.
        started, deadline = time.thread_time(), time.monotonic() + _ALL_PATTERNS_S
        # A timed search is slow to start, so filter first. `lower` folds case only for ASCII.
        lower = text.lower() if text.isascii() else None
        possible = [(c, p) for c, p, literal in self._all if lower is None or literal in lower]
        last_timeout = started
        for number, (capability, pattern) in enumerate(possible):
            # Check the wall clock first: reading CPU time costs more than most patterns do.
            if time.monotonic() > deadline and time.thread_time() - started > _ALL_PATTERNS_S:
                untried = len(possible) - number
                result.warnings.append(f"There was no time to try the last {untried:,} patterns.")
                break
            try:
                match = _search(pattern, text, last_timeout)
            except (TimeoutError, MemoryError):
                last_timeout = time.thread_time()
                if len(result.warnings) < _MAX_WARNINGS:
                    name = f"The pattern {quoted(pattern.pattern)} of '{capability}'"
                    result.warnings.append(f"{name} took too long, and was passed over.")
                continue
            if match:
                result.capability = capability
                result.arguments = {k: v for k, v in match.groupdict().items() if v is not None}
                break
        return result


def _search(pattern: regex.Pattern[str], text: str, since: float) -> regex.Match[str] | None:
    """Search with a time limit. `since` is this thread's CPU time at some point before the call."""
    while True:
        try:
            return pattern.search(text, timeout=_PATTERN_S, concurrent=True)
        except TimeoutError:
            # The library counts every thread's CPU time, so others may have used up the limit.
            if time.thread_time() - since > _PATTERN_S / 2:
                raise


@lru_cache(maxsize=_CACHE_SIZE)
def compile_cached(source: str) -> regex.Pattern[str]:
    """Compile a pattern, ignoring case. Raises ValueError with the reason."""
    if len(source) > _MAX_CHARS:
        raise ValueError(f"it is longer than {_MAX_CHARS:,} characters")
    return compile_pattern(source, regex.IGNORECASE)


def parse_tree(source: str) -> Any:
    """Return the pattern's parse tree. Only `re` has one, and it misreads some `regex` syntax."""
    try:
        return re._parser.parse(source)  # type: ignore[attr-defined]
    except Exception:
        return []


@lru_cache(maxsize=_CACHE_SIZE)
def _literal(source: str) -> str:
    """Return the longest literal that every match contains, in lower case."""
    parts = [] if _REGEX_ONLY_SYNTAX.search(source) else parse_tree(source)
    fixed = (chr(code) if kind.name == "LITERAL" and code < 128 else "\0" for kind, code in parts)
    return max("".join(fixed).split("\0"), key=len).lower()
