from __future__ import annotations

from dataclasses import dataclass

from cerebrum.payloads.job import Decided
from cerebrum.payloads.value import Value


@dataclass(frozen=True)
class Produced:
    """What one attempt at a level gave, before its verifiers see it."""

    output: Value | None
    model: str | None = None
    unusable: str | None = None
    decision: Decided | None = None
