"""Step 1 of the ladder: the registry's regular expressions, within a time limit."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import regex

from cerebrum.payloads.routing_registry import Capability
from cerebrum.spec.problems import quoted
from cerebrum.spec.regexes import compile_pattern

_PATTERN_S = 0.05
_ALL_PATTERNS_S = 0.5
_MAX_CHARS = 4_000
_MOST_WARNINGS = 3
_CACHED = 20_000
_READ_OTHERWISE = re.compile(r"\[[\[:]|\{(?![\d,]+\})|--|&&|~~|\|\||\(\?[a-z]*x")


@dataclass
class Outcome:
    capability: str | None = None
    arguments: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


class Patterns:
    def __init__(self, capabilities: Iterable[Capability]) -> None:
        self._all = [(c.id, compiled(s), _needed(s)) for c in capabilities for s in c.patterns]

    def first_hit(self, text: str) -> Outcome:
        """A pattern that runs out of time is a miss, and is named in a warning."""
        outcome, text = Outcome(), text.strip()
        # Processor time, so that a busy machine decides as an idle one does.
        began, soonest = time.thread_time(), time.monotonic() + _ALL_PATTERNS_S
        # A search with a time limit is costly to start. Beyond ASCII, case is not this simple.
        lower = text.lower() if text.isascii() else None
        possible = [(c, p) for c, p, needed in self._all if lower is None or needed in lower]
        for number, (capability, pattern) in enumerate(possible):
            # The wall clock is asked first, as reading the other costs more than most patterns.
            if time.monotonic() > soonest and time.thread_time() - began > _ALL_PATTERNS_S:
                untried = len(possible) - number
                outcome.warnings.append(f"There was no time to try the last {untried:,} patterns.")
                break
            try:
                found = pattern.search(text, timeout=_PATTERN_S, concurrent=True)
            except (TimeoutError, MemoryError):
                if len(outcome.warnings) < _MOST_WARNINGS:
                    name = f"The pattern {quoted(pattern.pattern)} of '{capability}'"
                    outcome.warnings.append(f"{name} took too long, and was passed over.")
                continue
            if found:
                outcome.capability = capability
                outcome.arguments = {k: v for k, v in found.groupdict().items() if v is not None}
                break
        return outcome


@lru_cache(maxsize=_CACHED)
def compiled(source: str) -> regex.Pattern[str]:
    """Raises ValueError, with the reason."""
    if len(source) > _MAX_CHARS:
        raise ValueError(f"it is longer than {_MAX_CHARS:,} characters")
    return compile_pattern(source, regex.IGNORECASE)


def parts_of(source: str) -> Any:
    """Only the standard library shows a pattern's parts. It misreads some of `regex`'s syntax."""
    try:
        return re._parser.parse(source)  # type: ignore[attr-defined]
    except Exception:
        return []


@lru_cache(maxsize=_CACHED)
def _needed(source: str) -> str:
    """The longest run of characters that every match holds, in lower case."""
    parts = [] if _READ_OTHERWISE.search(source) else parts_of(source)
    fixed = (chr(code) if kind.name == "LITERAL" and code < 128 else "\0" for kind, code in parts)
    return max("".join(fixed).split("\0"), key=len).lower()
