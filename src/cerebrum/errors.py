"""The one exception hierarchy. Every error has a stable code and a message for people."""

from __future__ import annotations


class CerebrumError(Exception):
    """Something went wrong at run time."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class InputError(CerebrumError):
    """A mistake in what the user supplied: a scenario, a job's input, or configuration."""


class NothingToCheck(CerebrumError):
    """A verifier found nothing of its kind, such as no tests. That is never a pass."""

    def __init__(self, message: str) -> None:
        super().__init__("nothing_to_check", message)
