"""Problems in a user's file, and the suggestions that go with them."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from cerebrum import limits
from cerebrum.errors import InputError
from cerebrum.util.text import clip

Severity = Literal["error", "warning"]

_MAX_REPORTED = 100
_MAX_CHOICES = 20


@dataclass(frozen=True, order=True)
class Problem:
    file: str
    line: int
    message: str
    fix: str = ""
    severity: Severity = "error"

    def __str__(self) -> str:
        label = "warning: " if self.severity == "warning" else ""
        stop = "" if self.message.endswith((".", "?")) else "."
        return f"{self.file}:{self.line}: {label}{self.message}{stop} {self.fix}".rstrip()


class InvalidFile(InputError):
    """A file has errors. `problems` lists them all; the message is stored, so it is bounded."""

    def __init__(self, code: str, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems))
        errors = errors_in(self.problems)
        lines = [clip(str(problem), 2_000) for problem in errors[:_MAX_REPORTED]]
        if len(errors) > len(lines):
            lines.append(f"... and {len(errors) - len(lines):,} more.")
        super().__init__(code, "\n".join(lines))


def errors_in(problems: Iterable[Problem]) -> list[Problem]:
    return [problem for problem in problems if problem.severity == "error"]


def closest(word: str, known: Iterable[str]) -> str | None:
    by_lower_case = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word[: limits.MAX_NAME_CHARS].lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    match = closest(word, known)
    return "" if match is None else f"Did you mean '{match}'?"


def suggest(word: str, known: Iterable[str]) -> str:
    """Return the fix for an unknown name: the closest known name, or else a list of them."""
    names = list(known)
    if not names:
        return "There are none to choose from here."
    more = ", ..." if len(names) > _MAX_CHOICES else "."
    return did_you_mean(word, names) or f"Use one of: {', '.join(names[:_MAX_CHOICES])}{more}"


def quoted(value: object) -> str:
    """Return a value's repr, shortened for a message."""
    return clip(repr(value), 80)
