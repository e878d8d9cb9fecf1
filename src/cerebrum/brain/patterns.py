"""Step 1 of the ladder: the registry's regular expressions, within a time limit."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

import regex

from cerebrum.payloads.routing_registry import Capability
from cerebrum.spec.problems import quoted

_PATTERN_S = 0.05
_ALL_PATTERNS_S = 0.5
_MAX_CHARS = 4_000
_MAX_UNROLLED = 20_000
_MOST_WARNINGS = 3
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{[\s0-9]+(?:,[\s0-9]*)?\}|.", re.DOTALL)


@dataclass
class Outcome:
    capability: str | None = None
    arguments: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


class Patterns:
    def __init__(self, capabilities: Iterable[Capability]) -> None:
        self._all = [(c.id, compiled(source)) for c in capabilities for source in c.patterns]

    def first_hit(self, text: str) -> Outcome:
        """A pattern that runs out of time is a miss, and is named in a warning."""
        outcome, text = Outcome(), text.strip()
        # Processor time, so that a busy machine decides as an idle one does.
        began, soonest = time.thread_time(), time.monotonic() + _ALL_PATTERNS_S
        for number, (capability, pattern) in enumerate(self._all):
            # The wall clock is asked first, as reading the other costs more than most patterns.
            if time.monotonic() > soonest and time.thread_time() - began > _ALL_PATTERNS_S:
                untried = len(self._all) - number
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


@lru_cache(maxsize=20_000)
def compiled(source: str) -> regex.Pattern[str]:
    """Raises ValueError, with the reason."""
    if len(source) > _MAX_CHARS:
        raise ValueError(f"it is longer than {_MAX_CHARS:,} characters")
    if _unrolled(source) > _MAX_UNROLLED:
        raise ValueError(f"its counted repeats come to more than {_MAX_UNROLLED:,} characters")
    try:
        return regex.compile(source, regex.IGNORECASE, cache_pattern=False)
    except Exception as error:  # not only regex.error: odd flags and deep nesting raise others
        raise ValueError(str(error) or type(error).__name__) from None


def _unrolled(source: str) -> int:
    """Compiling writes out each `{n}`, and has no time limit of its own."""
    sizes, last = [0], 0
    for token in _TOKEN.findall(source):
        if token == "(":
            sizes.append(0)
        elif token == ")" and len(sizes) > 1:
            last = sizes.pop()
            sizes[-1] += last
        elif token[0] == "{" and len(token) > 1:
            times = max(1, int("".join(token[1:-1].partition(",")[0].split()) or 0))
            sizes[-1] += last * (times - 1)
            last *= times
        elif not token.isspace():
            sizes[-1] += (last := 1)
    return sum(sizes)
