"""What one verifier found."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field

from cerebrum.payloads.base import Payload


class SuiteChanges(Payload):
    """What a change did to a project's existing tests. A person must accept it."""

    summary: str
    diff: str
    digests: list[str]
    """One for each part of it, so that a part that was accepted is not asked about again."""


class Report(Payload):
    """`error` means that it could not run, and so does `skipped`, which only an `optional`
    verifier can be."""

    status: Literal["pass", "fail", "error", "skipped"]
    score: float = 0.0
    message: str = ""
    findings: list[Any] = []
    # Left out when empty, because a report becomes part of a `verify` level's output.
    unconfirmed: SuiteChanges | None = Field(None, exclude_if=lambda value: value is None)
