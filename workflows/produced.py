from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from cerebrum.errors import CerebrumError
from cerebrum.payloads.job import Children, Decided, Fault
from cerebrum.payloads.scope import LevelRecord
from cerebrum.payloads.value import Value


@dataclass(frozen=True)
class Produced:
    """What one attempt at a level gave, before its verifiers see it."""

    output: Value | None
    model: str | None = None
    error: Fault | None = None
    """Why the attempt failed, if it has something to record all the same."""
    decision: Decided | None = None
    children: Children | None = None
    warnings: Sequence[Fault] = ()

    def record_in(self, record: LevelRecord) -> None:
        """Copy it to the level's record, and then raise its error if it has one."""
        record.output, record.model, record.decision = self.output, self.model, self.decision
        record.children, record.warnings = self.children, list(self.warnings)
        if self.error:
            raise CerebrumError(self.error.code, self.error.message)
