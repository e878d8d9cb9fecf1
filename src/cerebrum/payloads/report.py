"""What one verifier found."""

from __future__ import annotations

from typing import Any, Literal

from cerebrum.payloads.base import Payload


class Report(Payload):
    """`error` means that it could not run, and so does `skipped`, which only an `optional`
    verifier can be."""

    status: Literal["pass", "fail", "error", "skipped"]
    score: float = 0.0
    message: str = ""
    findings: list[Any] = []
